import { get, route } from "../lib/api.js";
import { h, replace } from "../lib/dom.js";
import { remember } from "../lib/links.js";
import { live, once } from "../lib/live.js";
import { onlyLatest } from "../lib/signals.js";
import { inspect } from "../message/inspector.js";
import { GLIMPSE_BYTES, sightingsOf, sightingsTable } from "../message/rows.js";
import { form, searchBox, select } from "../ui/form.js";
import { card, empty, notice, pageHead } from "../ui/parts.js";
import { table } from "../ui/table.js";
import { discardColumns } from "./discards.js";

/** @param {Page} page */
export function findPage(page) {
  const { vhost, params } = page;
  const by = select("by", [["id", "Message id"], ["correlation_id", "Correlation id"], ["received_id", "Caused by"]], params.get("by") ?? "id");
  by.ariaLabel = "Search by";
  const box = searchBox("The whole id", params.get("q") ?? "");
  const results = h("div");
  const nextSearch = onlyLatest(page.signal);

  /** @param {View.Found} found */
  function view(found) {
    const sightings = sightingsOf(found), discards = found.discards ?? [];
    return h("div", { class: "stack" },
      found.truncated && notice("warn", "The search stopped at its limit, so there may be more."),
      sightings.length > 0 && card("In queues and journals", null, sightingsTable(sightings, (sighting) => inspect(sighting, search))),
      discards.length > 0 && card("Discarded", null, table(discardColumns(vhost), discards, () => "")),
      !sightings.length && !discards.length && empty("search", "No trace of it", "A message that was consumed leaves a trace only if its queue keeps a journal."));
  }

  function search() {
    const id = box.input.value.trim();
    remember(page, { q: id, by: by.value === "id" ? "" : by.value });
    const mine = nextSearch();
    const query = { [by.value]: id, truncate: GLIMPSE_BYTES };
    replace(results, id
      ? live(mine, (signal) => get(route`find/${vhost}`, query, signal), view, once).node
      : empty("search", "Where did it go?", "Give a message's id to see where it is, or a correlation id to see a whole conversation in order."));
  }

  search();
  return [
    pageHead("Find a message", "Searches every queue and journal that you may read, and the log of discards."),
    form(search, { class: "joined grow" }, by, box.node, h("button", { class: "button primary" }, "Find")),
    results,
  ];
}
