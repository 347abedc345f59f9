import { svg } from "../lib/dom.js";

/** Strokes on a grid of 24. */
const paths = {
  overview: "M3 12h4l3-7 4 14 3-7h4",
  map: "M3 10h5v4H3zM16 4h5v4h-5zM16 16h5v4h-5zM8 12c5 0 3-6 8-6M8 12c5 0 3 6 8 6",
  queue: "M3 7h18v10H3zM11 7v10M16 7v10",
  exchange: "M12 3l9 9-9 9-9-9zM9 12h6M13 10l2 2-2 2",
  spy: "M2 12c3-5 6-7 10-7s7 2 10 7c-3 5-6 7-10 7s-7-2-10-7zM9 12a3 3 0 1 0 6 0 3 3 0 1 0-6 0",
  clock: "M3 12a9 9 0 1 0 18 0 9 9 0 1 0-18 0M12 7v5l3 2",
  discard: "M4 7h16M9 7V4h6v3M6 7l1 13h10l1-13",
  policy: "M4 7h9M17 7h3M4 17h3M11 17h9M13 7a2 2 0 1 0 4 0 2 2 0 1 0-4 0M7 17a2 2 0 1 0 4 0 2 2 0 1 0-4 0",
  gauge: "M4 18a9 9 0 1 1 16 0M12 14l4-5",
  user: "M8 8a4 4 0 1 0 8 0 4 4 0 1 0-8 0M4 21c1-4 4-6 8-6s7 2 8 6",
  link: "M3 8h15M14 4l4 4-4 4M21 16H6M10 12l-4 4 4 4",
  connection: "M9 3v5M15 3v5M6 8h12v3a6 6 0 0 1-12 0zM12 17v4",
  file: "M6 3h8l5 5v13H6zM14 3v5h5M9 13h7M9 17h5",
  search: "M4 11a7 7 0 1 0 14 0 7 7 0 1 0-14 0M16 16l5 5",
  plus: "M12 5v14M5 12h14",
  close: "M6 6l12 12M18 6L6 18",
  check: "M5 13l4 4L19 7",
  warning: "M12 4l9 16H3zM12 10v4M12 17v.1",
  download: "M12 4v11M7 11l5 5 5-5M5 20h14",
  send: "M21 3L3 10l7 4 4 7zM10 14l5-5",
  again: "M4 5v5h5M4.5 10A8 8 0 1 1 5 16",
  back: "M15 5l-7 7 7 7",
  next: "M9 5l7 7-7 7",
  cause: "M8 4L4 8l4 4M4 8h10a5 5 0 0 1 5 5v7",
  effect: "M16 12l4 4-4 4M20 16H10a5 5 0 0 1-5-5V4",
  claim: "M3 6h18v4a2 2 0 0 0 0 4v4H3v-4a2 2 0 0 0 0-4zM15 6v2M15 11v2M15 16v2",
  pause: "M9 5v14M15 5v14",
  play: "M7 4l13 8-13 8z",
  theme: "M20 14A8.5 8.5 0 1 1 10 4a7 7 0 0 0 10 10z",
  leave: "M10 4H4v16h6M9 12h12M17 8l4 4-4 4",
  menu: "M4 7h16M4 12h16M4 17h16",
};

/** @typedef {keyof typeof paths} IconName */

/** @param {IconName} name @param {Record<string, number>} [place] Its place and size, inside a drawing. */
export const icon = (name, place) => svg("svg", { class: "icon", viewBox: "0 0 24 24", "aria-hidden": true, ...place }, svg("path", { d: paths[name] }));
