import { Refusal, get, route } from "../lib/api.js";
import { h, replace } from "../lib/dom.js";
import { clock, count } from "../lib/format.js";
import { remember } from "../lib/links.js";
import { live } from "../lib/live.js";
import { onlyLatest } from "../lib/signals.js";
import { inspect } from "../message/inspector.js";
import { GLIMPSE_BYTES } from "../message/rows.js";
import { blindSpots, stepsOf, stepsTable } from "../message/steps.js";
import { form, searchBox, select } from "../ui/form.js";
import { pager } from "../ui/list.js";
import { card, empty, muted, named, notice, pageHead } from "../ui/parts.js";

const PAGE_SIZE = 100;
/** A search reads every message. One that takes longer than this is not repeated unasked. */
const CHEAP_MS = 300;

/** @typedef {{found: View.Found, elsewhere: boolean, at: number}} Result */

/**
 * Looks further only while it finds nothing: in all virtual hosts, and then without the spaces that pasting adds.
 * @param {string | undefined} vhost @param {string} by @param {string} id @param {Query} query @param {AbortSignal} signal @returns {Promise<Result>}
 */
async function lookFor(vhost, by, id, query, signal) {
  /** @type {(url: string) => Promise<View.Found>} */
  const read = (url) => get(url, { [by]: id, limit: PAGE_SIZE, truncate: GLIMPSE_BYTES, ...query }, signal);
  const near = vhost === undefined ? undefined
    : await read(route`find/${vhost}`).catch((error) => (error instanceof Refusal && error.status === 403 ? undefined : Promise.reject(error)));
  const found = near && (near.total || near.incomplete) ? near : await read(route`find`);
  if (!found.total && id.trim() && id.trim() !== id) return lookFor(vhost, by, id.trim(), query, signal);
  return { found, elsewhere: vhost !== undefined && found !== near, at: Date.now() };
}

/** @param {Page} page @param {string} by @param {string} id */
function results(page, by, id) {
  const { vhost, params } = page;
  /** The "after" of each page from the second to the one in view. @type {string[]} */
  let trail = [];
  let cheap = true;

  /** @param {string[]} to */
  const turn = (to) => ((trail = to), region.reload());

  /** @param {AbortSignal} signal */
  async function load(signal) {
    const start = performance.now();
    const result = await lookFor(params.has("all") ? undefined : vhost, by, id, { after: trail.at(-1) }, signal);
    cheap = performance.now() - start < CHEAP_MS;
    return result;
  }

  /** @param {Result} result @returns {Child} */
  function view({ found, elsewhere, at }) {
    const steps = stepsOf(found), { next, total } = found;
    const cutShort = found.incomplete && notice("warn", "The search stopped at its limit before it had read everything, so steps may be missing.");
    if (!total) {
      return h("div", { class: "stack" }, cutShort,
        empty("search", "Not found", `As of ${clock(at)}, no queue, journal or log of discards that was searched has it, in any virtual host.`),
        card("Why that may be", null, blindSpots(found.unseen)));
    }
    const range = steps.length ? `${count(steps[0].step ?? 0)}–${count(steps[steps.length - 1].step ?? 0)} of ${count(total)}` : "No more steps";
    return h("div", { class: "stack" }, cutShort,
      elsewhere && notice("info", "It was not found in ", named(vhost), ", but in another virtual host."),
      card("In the order of sending", muted(`As of ${clock(at)}`), stepsTable(steps, vhost, (sighting) => inspect(sighting, region.reload)),
        (next || trail.length > 0) && pager(range, trail.length > 0 && (() => turn(trail.slice(0, -1))), !!next && (() => turn([...trail, next])))),
      by !== "id" && card("Steps that would not show here", null, blindSpots(found.unseen)));
  }

  const region = live(page.signal, load, view, { everyMs: 5000, paused: () => !cheap });
  return region.node;
}

/** @param {Page} page */
export function findPage(page) {
  const { params } = page;
  const by = select("by", [["id", "Message id"], ["correlation_id", "Correlation id"], ["received_id", "Caused by"]], params.get("by") ?? "id");
  by.ariaLabel = "Search by";
  const scope = select("scope", [["", "This virtual host first"], ["true", "All virtual hosts"]], params.get("all") ?? "");
  scope.ariaLabel = "Search in";
  const box = searchBox("The whole id", params.get("q") ?? "");
  const holder = h("div");
  const nextSearch = onlyLatest(page.signal);

  function search() {
    const id = box.input.value, signal = nextSearch();
    remember(page, { q: id, by: by.value === "id" ? "" : by.value, all: scope.value });
    replace(holder, id ? results({ ...page, signal }, by.value, id)
      : empty("search", "Where did it go?", "Give a message's id to see where it is, or a correlation id to see a whole conversation in order."));
  }

  for (const control of [by, scope]) control.addEventListener("change", search);
  search();
  return [
    pageHead("Find a message", "Searches every queue and journal that you may read, and the log of discards."),
    form(search, { class: "joined grow" }, by, box.node, scope, h("button", { class: "button primary" }, "Find")),
    holder,
  ];
}
