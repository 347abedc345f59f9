// The messages of a queue in one state, a page at a time. Looking changes nothing in the queue.
import { Refusal, get, rightsIn, route } from "../lib/api.js";
import { h, render } from "../lib/dom.js";
import { count, visible } from "../lib/format.js";
import { remember } from "../lib/links.js";
import { live } from "../lib/live.js";
import { form, searchBox, select } from "../ui/form.js";
import { pager } from "../ui/list.js";
import { button, code, empty, muted, named, when } from "../ui/parts.js";
import { table } from "../ui/table.js";
import { messageButtons, redriveAll } from "./actions.js";
import { inspect } from "./inspector.js";
import { GLIMPSE_BYTES, sizeColumn, summary, titleOf } from "./rows.js";

const PAGE_SIZE = 25;

/** @type {Record<string, [string, string]>} */
const nothing = {
  ready: ["No message is waiting", "Consumers may be keeping up. A spy shows what they have consumed."],
  deferred: ["No message is deferred", "Delayed messages, and those that wait for a retry, stay here until they are due."],
  unacked: ["No consumer holds a message", "A delivered message shows here until it is acknowledged."],
};

/** @type {[string, string][]} */
const filters = [["message_id", "Message id"], ["correlation_id", "Correlation id"], ["type", "Type"], ["header", "Header=value"]];

/** @param {Page} page @param {string} queue @param {string} state @param {() => unknown} changed */
export function browser(page, queue, state, changed) {
  const { vhost, params } = page;
  /** The "after" of each page from the second to the one in view. @type {string[]} */
  let trail = [];
  /** @type {Set<string>} */
  let chosen = new Set();
  const actions = h("div", { class: "actions" });
  const by = select("by", filters, params.get("by") ?? "");
  by.ariaLabel = "Filter by";
  const box = searchBox("Exact value", params.get("q") ?? "", () => box.input.value || applyFilter());

  /** @returns {Query} */
  const filter = () => ({ [by.value]: params.get("q") || undefined });
  const filterInWords = () => (params.get("q") ? h("span", {}, by.value.replace("_", " "), " ", code(params.get("q") ?? "")) : undefined);

  function applyFilter() {
    const q = box.input.value;
    if (q === (params.get("q") ?? "") && (!q || by.value === params.get("by"))) return;
    remember(page, { by: q && by.value, q });
    turn([]);
  }

  /** @param {string[]} to */
  function turn(to) {
    trail = to;
    chosen.clear();
    region.reload();
  }

  /** @param {View.Message[]} messages @param {string} label */
  function chooser(messages, label) {
    const checked = messages.every(({ ref = "" }) => chosen.has(ref));
    const onchange = () => {
      for (const { ref = "" } of messages) checked ? chosen.delete(ref) : chosen.add(ref);
      region.redraw();
    };
    return h("input", { type: "checkbox", checked, "aria-label": label, onchange });
  }

  /** @param {View.Message[]} messages @param {View.Rights} rights */
  function showActions(messages, rights) {
    const ticked = messages.filter(({ ref = "" }) => chosen.has(ref));
    chosen = new Set(ticked.map(({ ref = "" }) => ref));
    const after = () => (chosen.clear(), changed());
    const parked = state === "ready" && messages.some((message) => message.redrive_to);
    render(actions, ticked.length
      ? [muted(`${count(ticked.length)} chosen`), messageButtons(vhost, queue, ticked, rights, "Delete chosen", after)]
      : parked && button("Redrive all", () => redriveAll(vhost, queue, filter(), filterInWords(), after), { icon: "again" }));
  }

  /** @param {[View.QueuePage, View.Rights]} found */
  function view([{ messages, next }, rights]) {
    showActions(messages, rights);
    /** @type {import("../ui/table.js").Column<View.Message>[]} */
    const columns = [
      { title: "Message", kind: "fill", cell: (m) => summary(m, () => inspect({ vhost, queue, message: m }, changed)) },
      { title: "Routing key", kind: "wide place", cell: (m) => named(m.routing_key) },
      sizeColumn,
      state === "deferred" ? { title: "Due", kind: "number", cell: (m) => when(m.due_at) } : { title: "Arrived", kind: "number", cell: (m) => when(m.arrived_at) },
    ];
    // What a consumer holds is not the operator's to move.
    if (state !== "unacked") columns.unshift({ title: chooser(messages, "Choose this page"), kind: "tight", cell: (m) => chooser([m], `Choose ${visible(titleOf(m))}`) });
    const list = messages.length ? table(columns, messages, (m) => m.ref ?? "")
      : trail.length ? empty("queue", "No more messages", "Those that were here have moved on.")
      : params.get("q") ? empty("search", "No message matches", [`No ${state} message has the `, filterInWords(), ". The filter compares the whole value."])
      : empty("queue", ...nothing[state]);
    return [list, (next || trail.length > 0) &&
      pager(`Page ${trail.length + 1}`, trail.length > 0 && (() => turn(trail.slice(0, -1))), !!next && (() => turn([...trail, next])))];
  }

  /** @param {AbortSignal} signal @returns {Promise<View.QueuePage>} */
  async function read(signal) {
    try {
      return await get(route`queues/${vhost}/${queue}/messages`, { state, after: trail.at(-1), limit: PAGE_SIZE, truncate: GLIMPSE_BYTES, ...filter() }, signal);
    } catch (error) {
      if (!trail.length || !(error instanceof Refusal) || error.status !== 404) throw error;
      trail = []; // they were the pages of a queue that has been deleted
      return read(signal);
    }
  }

  const region = live(page.signal, (signal) => Promise.all([read(signal), rightsIn(vhost, { queues: [queue] }, signal)]), view);
  // Leaving the box applies it too, so that it never shows a filter which the list and the buttons lack.
  const toolbar = h("div", { class: "toolbar" }, form(applyFilter, { class: "joined", onchange: applyFilter }, by, box.node), actions);
  return { node: h("div", { class: "browser" }, toolbar, region.node), reload: region.reload };
}
