import { h, render, svg } from "../lib/dom.js";
import { clock, compact } from "../lib/format.js";
import { staleMark } from "./parts.js";

const WIDTH = 600, HEIGHT = 100, MIN_SPAN_MS = 60_000;

/** The next round number whose half is round too. @param {number} n */
function ceiling(n) {
  const unit = 10 ** Math.floor(Math.log10(n || 1));
  return unit * ([1, 2, 3, 4, 6, 8].find((step) => step * unit >= n) ?? 10);
}

/**
 * A line chart. Its legend gives the latest values, or those under the pointer.
 * @param {string} title @param {(value: number) => string} format @param {[label: string, read: (sample: View.Sample) => number][]} series
 */
export function chart(title, format, series) {
  const node = h("section", { class: "card chart" });
  /** @type {View.Sample[]} */
  let samples = [];
  /** Where the pointer is, from 0 to 1. @type {number | undefined} */
  let pointer;
  let stale = false;

  /** @param {Event} event */
  function point(event) {
    const box = /** @type {Element} */ (event.currentTarget).getBoundingClientRect();
    pointer = event.type === "pointermove" ? (/** @type {PointerEvent} */ (event).clientX - box.left) / box.width : undefined;
    draw();
  }

  function draw() {
    const latest = samples[samples.length - 1];
    const span = Math.max(MIN_SPAN_MS, latest.at - samples[0].at);
    const top = ceiling(Math.max(...series.flatMap(([, read]) => samples.map(read))));
    const x = (/** @type {View.Sample} */ sample) => WIDTH * (1 - (latest.at - sample.at) / span);
    const shown = samples.find((sample) => x(sample) >= (pointer ?? 1) * WIDTH) ?? latest;
    const lines = series.map(([, read], i) => {
      const points = samples.map((sample) => `${x(sample).toFixed(1)},${(HEIGHT * (1 - read(sample) / top)).toFixed(1)}`).join(" ");
      return svg("g", { class: `series-${i}` },
        i === 0 && svg("polygon", { points: `${x(samples[0])},${HEIGHT} ${points} ${WIDTH},${HEIGHT}` }), svg("polyline", { points }));
    });
    render(node,
      h("header", {}, h("h2", {}, title), pointer !== undefined ? h("span", { class: "muted" }, clock(shown.at)) : stale && staleMark(latest.at)),
      h("dl", { class: "legend" }, series.map(([label, read], i) => h("div", { class: `series-${i}` }, h("dt", {}, label), h("dd", {}, format(read(shown)))))),
      h("div", { class: "plot", "aria-hidden": true },
        h("div", { class: "y-axis" }, [top, top / 2, 0].map((value) => h("span", {}, compact(value)))),
        svg("svg", { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, preserveAspectRatio: "none", onpointermove: point, onpointerleave: point },
          svg("path", { class: "grid", d: [0, HEIGHT / 2, HEIGHT].map((y) => `M0 ${y}H${WIDTH}`).join("") }),
          lines.reverse(),
          pointer !== undefined && svg("path", { class: "cursor", d: `M${x(shown)} 0V${HEIGHT}` })),
        h("div", { class: "x-axis" }, h("span", {}, clock(latest.at - span)), h("span", {}, clock(latest.at)))));
  }

  return {
    node,
    /** @param {View.Sample[]} all At least one, oldest first. @param {boolean} outOfDate */
    show(all, outOfDate) {
      samples = all;
      stale = outOfDate;
      node.classList.toggle("stale", stale);
      draw();
    },
  };
}
