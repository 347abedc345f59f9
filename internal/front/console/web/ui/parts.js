// The small pieces that every page is made of.
import { Refusal, isPassing, reasonOf } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { clock, count, exchangeName, isTime, moment, relative, valueText, visible } from "../lib/format.js";
import { linkTo } from "../lib/links.js";
import { icon } from "./icons.js";

/** @import { IconName } from "./icons.js" */
/** @typedef {"" | "good" | "warn" | "bad" | "info"} Tone */

/** Text that a user chose, kept from running into what is around it. @param {string} text */
export const named = (text) => h("bdi", { class: "name" }, visible(text));

/** @param {string} text */
export const code = (text) => h("code", {}, named(text));

/** @param {...Child} children */
export const muted = (...children) => h("span", { class: "muted" }, children);

/** Zeros recede, so that the eye finds the rest. @param {number} n @param {(n: number) => string} [format] */
export const figure = (n, format = count) => (n ? format(n) : muted(format(0)));

export const brand = () => h("span", { class: "brand" }, h("img", { src: new URL("../logo.svg", import.meta.url).href, alt: "" }), "Cloakroom");

/** @param {Child} text @param {Tone} [tone] */
export const badge = (text, tone = "") => h("span", { class: `badge ${tone}` }, text);

/** @param {string} reason Of a discard. */
export const reasonBadge = (reason) => badge(reason, reason === "unroutable" ? "bad" : ["duplicate", "purged"].includes(reason) ? "" : "warn");

/** @param {number} at When what it stands above was last true. */
export const staleMark = (at) => h("p", { class: "stale-mark", "data-key": "stale" }, badge(`Out of date: as of ${clock(at)}`, "warn"));

/** A count that leads to what it counts. @param {number} n @param {string} href */
export const countLink = (n, href) => (n ? h("a", { href, class: "count" }, count(n)) : figure(0));

/** @param {string} vhost @param {View.Kind} kind @param {string} name */
export const objectLink = (vhost, kind, name) => h("a", { href: linkTo(kind, vhost, { name }) }, named(exchangeName(name)));

/** @param {number | undefined} at Unix milliseconds */
export const when = (at) => (at ? h("time", { title: moment(at) }, isTime(at) ? relative(at) : "never") : muted("–"));

/** @param {string} label @param {() => unknown} onclick @param {{icon?: IconName, kind?: string, disabled?: boolean}} [options] */
export const button = (label, onclick, options = {}) =>
  h("button", { type: "button", class: `button ${options.kind ?? ""}`, disabled: options.disabled, onclick }, options.icon && icon(options.icon), label);

/** @param {IconName} name @param {string} label @param {() => unknown} onclick @param {boolean} [disabled] */
export const iconButton = (name, label, onclick, disabled) =>
  h("button", { type: "button", class: "button quiet square", "aria-label": label, title: label, disabled, onclick }, icon(name));

/** @param {string} label @param {string} href @param {IconName} name */
export const linkButton = (label, href, name) => h("a", { class: "button", href }, icon(name), label);

/** @param {Child} title @param {Child} about @param {...Child} actions */
export const pageHead = (title, about, ...actions) =>
  h("header", { class: "page-head" }, h("div", {}, h("h1", { tabindex: -1 }, title), h("p", {}, about)), h("div", { class: "actions" }, actions));

/** @param {Child} title @param {Child} aside @param {...Child} body */
export const card = (title, aside, ...body) =>
  h("section", { class: "card" }, h("header", {}, h("h2", {}, title), h("div", { class: "actions" }, aside)), body);

/** @param {...[label: string, value: Child, note?: Child]} items */
export const tiles = (...items) =>
  h("dl", { class: "tiles" }, items.map(([label, value, note]) => h("div", {}, h("dt", {}, label), h("dd", {}, value), h("dd", { class: "muted" }, note))));

/** Rows without a value are left out. @param {[label: Child, value: Child][]} rows */
export const facts = (rows) =>
  h("dl", { class: "facts" }, rows.map(([label, value]) => !!value && [h("dt", {}, label), h("dd", {}, value)]));

/** Arguments or a definition, on one line. @param {View.Table} table */
export const pairs = (table) =>
  h("span", { class: "pairs" }, Object.entries(table).map(([name, value]) => h("code", {}, muted(named(name), " "), named(valueText(value)))));

/** @param {IconName} name @param {Child} title @param {Child} advice @param {Child} [action] */
export const empty = (name, title, advice, action) => h("div", { class: "empty" }, icon(name), h("h3", {}, title), h("p", {}, advice), action);

/** @param {Tone} tone @param {...Child} text */
export const notice = (tone, ...text) => h("p", { class: `notice ${tone}` }, icon(tone === "good" ? "check" : "warning"), h("span", {}, text));

/** @param {unknown} error @param {() => unknown} retry */
export function failure(error, retry) {
  const status = error instanceof Refusal ? error.status : 0;
  const title = { 403: "You may not see this", 404: "This does not exist" }[status] ?? "This could not be loaded";
  return h("div", { role: "alert", "data-key": "failure" }, empty("warning", title, [named(reasonOf(error)), isPassing(error) && " It will load once the broker answers."], button("Try again", retry)));
}

/** A row of choices, of which one is on. @template {string} T @param {string} label @param {T} current @param {(choice: T) => unknown} choose @param {[T, Child][]} choices */
export const tabs = (label, current, choose, choices) =>
  h("div", { class: "tabs", role: "group", "aria-label": label },
    choices.map(([choice, text]) => h("button", { type: "button", "aria-pressed": choice === current, onclick: () => choose(choice) }, text)));
