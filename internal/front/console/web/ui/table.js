import { h } from "../lib/dom.js";

/**
 * @template T
 * @typedef {object} Column
 * @property {Child} title
 * @property {(item: T) => Child} cell
 * @property {string} [kind] Some of: "number", "fill" (takes the spare width, and cuts its text), "wide" (left out on a phone), "tight".
 * @property {string} [sort] The field by which the API sorts it.
 */

/** @typedef {{field: string, reverse: boolean, by: (field: string, reverse: boolean) => unknown}} Sorting */

/** @template T @param {Column<T>} column @param {Sorting | undefined} sorting */
function heading({ title, kind, sort }, sorting) {
  if (!sort || !sorting) return h("th", { scope: "col", class: kind }, title);
  const active = sort === sorting.field;
  // Of numbers, the largest are the ones of interest.
  const onclick = () => sorting.by(sort, active ? !sorting.reverse : !!kind?.includes("number"));
  return h("th", { scope: "col", class: kind, "aria-sort": active ? (sorting.reverse ? "descending" : "ascending") : undefined },
    h("button", { type: "button", onclick }, title));
}

/** @template T @param {Column<T>[]} columns @param {T[]} items @param {(item: T) => string} key @param {Sorting} [sorting] */
export const table = (columns, items, key, sorting) =>
  h("div", { class: "table", "data-key": "table" }, h("table", {},
    h("thead", {}, h("tr", {}, columns.map((column) => heading(column, sorting)))),
    h("tbody", {}, items.map((item) =>
      h("tr", { "data-key": key(item) }, columns.map((column) => h("td", { class: column.kind }, column.cell(item))))))));
