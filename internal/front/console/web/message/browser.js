// The messages of a queue in one state, a page at a time. Looking changes nothing in the queue.
import { Refusal, get, route } from "../lib/api.js";
import { h, render } from "../lib/dom.js";
import { count } from "../lib/format.js";
import { live } from "../lib/live.js";
import { form, searchBox, select } from "../ui/form.js";
import { pager } from "../ui/list.js";
import { button, empty, muted, named, when } from "../ui/parts.js";
import { table } from "../ui/table.js";
import { deleteMessages, redrive, reschedule } from "./actions.js";
import { inspect } from "./inspector.js";
import { GLIMPSE_BYTES, sizeColumn, summary, titleOf } from "./rows.js";

const PAGE_SIZE = 25;

/** @type {Record<string, [string, string]>} */
const nothing = {
  ready: ["No message is waiting", "Consumers may be keeping up. A spy shows what they have consumed."],
  deferred: ["No message is deferred", "Delayed messages, and those that wait for a retry, stay here until they are due."],
  unacked: ["No consumer holds a message", "A delivered message shows here until it is acknowledged."],
};

/** @param {Page} page @param {string} queue @param {string} state @param {() => unknown} changed */
export function browser({ vhost, signal }, queue, state, changed) {
  /** The "after" of each page from the second to the one in view. @type {string[]} */
  let trail = [];
  /** @type {Set<string>} */
  const chosen = new Set();
  /** @type {Query | undefined} */
  let filter;
  const actions = h("div", { class: "actions" });
  const by = select("by", [["message_id", "Message id"], ["correlation_id", "Correlation id"], ["type", "Type"], ["header", "Header=value"]]);
  by.ariaLabel = "Filter by";
  by.addEventListener("change", () => filter && applyFilter());
  const box = searchBox("Exact value", "", () => box.input.value || applyFilter());

  function applyFilter() {
    filter = box.input.value ? { [by.value]: box.input.value } : undefined;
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

  /** @param {View.Message[]} messages */
  function showActions(messages) {
    const refs = messages.flatMap(({ ref = "" }) => (chosen.has(ref) ? [ref] : []));
    const after = () => (chosen.clear(), changed());
    const parked = state === "ready" && messages.some((message) => message.properties.headers?.["x-death"]);
    render(actions, refs.length
      ? [muted(`${count(refs.length)} chosen`),
        button("Redrive", () => redrive(vhost, queue, refs, after), { icon: "again" }),
        state === "deferred" && button("Reschedule", () => reschedule(vhost, queue, refs, after), { icon: "pause" }),
        button("Delete chosen", () => deleteMessages(vhost, queue, refs, after), { icon: "discard" })]
      : parked && button("Redrive all", () => redrive(vhost, queue, { state, ...filter }, after), { icon: "again" }));
  }

  /** @param {View.QueuePage} found */
  function view({ messages, next }) {
    showActions(messages);
    /** @type {import("../ui/table.js").Column<View.Message>[]} */
    const columns = [
      { title: "Message", kind: "fill", cell: (m) => summary(m, () => inspect({ vhost, queue, message: m }, changed)) },
      { title: "Routing key", kind: "wide place", cell: (m) => named(m.routing_key) },
      sizeColumn,
      state === "deferred" ? { title: "Due", kind: "number", cell: (m) => when(m.due_at) } : { title: "Arrived", kind: "number", cell: (m) => when(m.arrived_at) },
    ];
    // What a consumer holds is not the operator's to move.
    if (state !== "unacked") columns.unshift({ title: chooser(messages, "Choose this page"), kind: "tight", cell: (m) => chooser([m], `Choose ${titleOf(m)}`) });
    const list = messages.length ? table(columns, messages, (m) => m.ref ?? "")
      : filter ? empty("search", "No message matches", "The filter compares the whole value.")
      : trail.length ? empty("queue", "No more messages", "Those that were here have moved on.")
      : empty("queue", ...nothing[state]);
    return [list, (next || trail.length > 0) &&
      pager(`Page ${trail.length + 1}`, trail.length > 0 && (() => turn(trail.slice(0, -1))), !!next && (() => turn([...trail, next])))];
  }

  const query = () => ({ state, after: trail.at(-1), limit: PAGE_SIZE, truncate: GLIMPSE_BYTES, ...filter });
  // Rows must not move while they are being chosen, and a filter may have to read the whole queue.
  const paused = () => chosen.size > 0 || !!filter;

  /** @param {AbortSignal} signal @returns {Promise<View.QueuePage>} */
  async function load(signal) {
    try {
      return await get(route`queues/${vhost}/${queue}/messages`, query(), signal);
    } catch (error) {
      if (!trail.length || !(error instanceof Refusal) || error.status !== 404) throw error;
      trail = []; // they were the pages of a queue that has been deleted
      return load(signal);
    }
  }

  const region = live(signal, load, view, { paused });
  return { node: h("div", {}, h("div", { class: "toolbar" }, form(applyFilter, { class: "joined" }, by, box.node), actions), region.node), reload: region.reload };
}
