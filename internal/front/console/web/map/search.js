// Finds the queue or the exchange on which to centre the map, by any part of its name.
import { get, route } from "../lib/api.js";
import { h, replace } from "../lib/dom.js";
import { count, exchangeName } from "../lib/format.js";
import { go } from "../lib/links.js";
import { attempt } from "../ui/dialog.js";
import { form, nameInput } from "../ui/form.js";
import { card, muted, named, notice } from "../ui/parts.js";

const MAX_CHOICES = 30;

/** @typedef {{kind: View.Kind, name: string}} Focus */

/** @param {Page} page @param {(focus: Focus) => string} linkOf */
export function mapSearch({ vhost, signal }, linkOf) {
  const box = nameInput(vhost, () => ["exchange", "queue"], { name: "focus", required: true, placeholder: "Exchange or queue", "aria-label": "Exchange or queue to show" });
  const results = h("div", { role: "status" });

  /** @param {Query} query */
  async function matching(query) {
    const lists = await Promise.all(/** @type {const} */ (["exchange", "queue"]).map(async (kind) => {
      /** @type {View.Paged<View.Named>} */
      const { items, filtered_count } = await get(route`${kind + "s"}/${vhost}`, { page: 1, page_size: MAX_CHOICES, columns: "name", ...query }, signal);
      return { places: items.map(({ name }) => ({ kind, name })), total: filtered_count };
    }));
    return { places: lists.flatMap(({ places }) => places), total: lists[0].total + lists[1].total };
  }

  async function search() {
    const text = box.input.value;
    const exact = (await matching({ name: `^${text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&")}$`, use_regex: true })).places.filter(({ name }) => name === text);
    const { places, total } = exact.length ? { places: exact, total: exact.length } : await matching({ name: text.trim() || text });
    if (total === 1) return go(linkOf(places[0]));
    replace(results, !total ? notice("warn", "No exchange or queue in this virtual host has ", named(text), " in its name.")
      : card(`${count(total)} names match`, total > places.length && muted("Type more to see the rest"), h("div", { class: "actions padded" },
        places.map((place) => h("a", { class: "button small choice", href: linkOf(place) }, named(exchangeName(place.name)), muted(place.kind))))));
  }

  return { node: form(attempt(results, search), { class: "joined" }, box.node, h("button", { class: "button" }, "Show")), results };
}
