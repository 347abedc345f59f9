import { get, route } from "../lib/api.js";
import { h, replace } from "../lib/dom.js";
import { boxed, visible } from "../lib/format.js";
import { onlyLatest } from "../lib/signals.js";
import { icon } from "./icons.js";

let lastID = 0;

export const newID = () => `id-${++lastID}`;

/** @param {string} label @param {Child} control @param {Child} [hint] */
export const field = (label, control, hint) => h("label", { class: "field" }, h("span", {}, label), control, hint && h("small", {}, hint));

/** @param {...Child} fields */
export const fieldRow = (...fields) => h("div", { class: "field-row" }, fields);

/** @param {import("../lib/dom.js").Props} [props] */
export const input = (props = {}) => h("input", { type: "text", autocomplete: "off", autocapitalize: "off", spellcheck: "false", ...props });

/** A browser would show several spaces as one. @param {string} value @param {string} label @param {boolean} [selected] */
export const option = (value, label, selected) => h("option", { value, selected, "data-key": value }, label.replace(/ {2,}/g, boxed));

/** @param {string} name @param {[value: string, label: string][]} options @param {string} [current] */
export const select = (name, options, current) =>
  h("select", { name }, options.map(([value, label]) => option(value, label, value === current)));

/** @param {string} name @param {string} label @param {boolean} [checked] @param {string} [hint] */
export function checkbox(name, label, checked, hint) {
  const box = h("input", { type: "checkbox", name, checked });
  return { box, node: h("label", { class: "check" }, box, h("span", {}, label, hint && h("small", {}, hint))) };
}

/** @param {string} label @param {string} value @param {() => unknown} [oninput] */
export function searchBox(label, value, oninput) {
  const control = input({ type: "search", placeholder: label, "aria-label": label, value, oninput });
  return { input: control, node: h("div", { class: "search" }, icon("search"), control) };
}

/**
 * An input that suggests the names of queues or exchanges. It asks for a few at a time, since there can be thousands.
 * @param {string} vhost @param {() => View.Kind[]} kinds @param {import("../lib/dom.js").Props} props
 */
export function nameInput(vhost, kinds, props) {
  const options = h("datalist", { id: newID() });
  const control = input({ list: options.id, ...props });
  const nextRequest = onlyLatest();
  async function suggest() {
    const signal = nextRequest();
    const query = { page: 1, page_size: 20, name: control.value, columns: "name" };
    /** @type {Promise<View.Paged<View.Named>>[]} */
    const lists = kinds().map((kind) => get(route`${kind + "s"}/${vhost}`, query, signal));
    const found = await Promise.all(lists).catch(() => []); // the name can still be typed
    if (!signal.aborted) replace(options, found.flatMap((list) => list.items).map(({ name }) => name && h("option", { value: name }, visible(name) !== name && visible(name))));
  }
  control.addEventListener("focus", suggest);
  control.addEventListener("input", suggest);
  return { input: control, node: [control, options] };
}

/** @param {() => unknown} submit @param {import("../lib/dom.js").Props} props @param {...Child} children */
export const form = (submit, props, ...children) =>
  h("form", { ...props, onsubmit: (event) => (event.preventDefault(), submit()) }, children);
