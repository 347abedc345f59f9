import { Refusal, get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { count } from "../lib/format.js";
import { linkTo, remember } from "../lib/links.js";
import { live } from "../lib/live.js";
import { afterTyping } from "../lib/signals.js";
import { searchBox } from "./form.js";
import { code, empty, iconButton, named } from "./parts.js";
import { table } from "./table.js";

/** @import { Column } from "./table.js" */

const PAGE_SIZE = 50;

/** @param {Child} text @param {(() => unknown) | false} back @param {(() => unknown) | false} forward */
export const pager = (text, back, forward) =>
  h("footer", { class: "pager" }, h("span", { class: "muted" }, text), (back || forward) && [
    iconButton("back", "Previous page", () => back && back(), !back),
    iconButton("next", "Next page", () => forward && forward(), !forward),
  ]);

/**
 * A table that the broker searches, sorts and pages, so its cost does not grow with the list.
 * @template T
 * @param {Page} page
 * @param {object} list
 * @param {string} list.url
 * @param {string} list.noun In the plural.
 * @param {Column<T>[]} list.columns
 * @param {(item: T) => string} list.key
 * @param {() => Child} list.none What to show when there is nothing at all.
 * @param {Child} [list.tools] Stands beside the search box.
 * @param {string | false} [list.search] The search box's label.
 * @param {string} [list.searched] The fields that the broker searches, if those are more than the name.
 * @param {() => Child} [list.narrowedBy] What else keeps items out of a search.
 * @param {() => Query} [list.query]
 * @param {(items: T[], signal: AbortSignal) => Promise<unknown>} [list.prepare] Loads what else the cells need.
 */
export function pagedList(page, { url, noun, columns, key, none, tools, search = `Search ${noun}`, searched, narrowedBy, query, prepare }) {
  const { params } = page;
  const box = searchBox(search || "", params.get("q") ?? "", afterTyping(page.signal, () => change({ q: box.input.value.trim() || box.input.value, page: 0 })));

  /** @param {Query} changes */
  function change(changes) {
    remember(page, changes);
    region.reload();
  }

  /** @param {AbortSignal} signal @returns {Promise<View.Paged<T>>} */
  async function load(signal) {
    const number = Number(params.get("page")) || 1;
    /** @type {View.Paged<T> | undefined} */
    let found;
    try {
      found = await get(url, {
        page: number, page_size: PAGE_SIZE, [searched ? "search" : "name"]: (search && params.get("q")) || undefined,
        sort: params.get("sort") ?? undefined, sort_reverse: params.has("reverse"), ...query?.(),
      }, signal);
    } catch (error) {
      if (number === 1 || !(error instanceof Refusal && error.status === 400)) throw error;
    }
    if (found && (found.items.length || number === 1)) {
      await prepare?.(found.items, signal);
      return found;
    }
    params.delete("page"); // the list has shrunk from under this page
    return load(signal);
  }

  function noMatch() {
    const narrowing = narrowedBy?.();
    return empty("search", `No ${noun} match`,
      ["The search looks for ", code(params.get("q") ?? ""), ` anywhere in ${searched ?? "a name"}.`, narrowing && [" It keeps to ", narrowing, "."]]);
  }

  /** @param {View.Paged<T>} found */
  function view(found) {
    if (!found.items.length) return search && params.has("q") ? noMatch() : none();
    const before = (found.page - 1) * found.page_size;
    return [
      table(columns, found.items, key, {
        field: params.get("sort") ?? "name", reverse: params.has("reverse"), by: (sort, reverse) => change({ sort, reverse, page: 0 }),
      }),
      found.page_count > 1 && pager(`${count(before + 1)}–${count(before + found.items.length)} of ${count(found.filtered_count)}`,
        found.page > 1 && (() => change({ page: found.page - 1 })), found.page < found.page_count && (() => change({ page: found.page + 1 }))),
    ];
  }

  const region = live(page.signal, load, view);
  const node = h("section", { class: "card" }, (search || tools) && h("div", { class: "toolbar" }, search && box.node, tools), region.node);
  return { node, reload: region.reload };
}

/**
 * The reach of a list that the Overview's totals lead to, which cover every virtual host.
 * @param {Page} page @param {string} name Of the page.
 */
export function reachOf({ vhost, params }, name) {
  const all = params.has("all");
  return {
    all,
    /** Says which it is, and leads to the other. */
    note: () => [all ? "In all virtual hosts. " : ["In the virtual host ", named(vhost), ". "],
      h("a", { href: linkTo(name, vhost, { all: !all || undefined, q: params.get("q") ?? undefined }) }, all ? "Show only the chosen one" : "Show all virtual hosts")],
    /** @type {Column<{vhost: string}>[]} */
    columns: all ? [{ title: "Virtual host", sort: "vhost", cell: (item) => named(item.vhost) }] : [],
    narrowedBy: () => !all && ["the virtual host ", named(vhost)],
  };
}
