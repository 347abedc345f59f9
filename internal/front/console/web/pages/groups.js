// The message groups of a queue, as a tab of its page.
import { get, route } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { count, plural } from "../lib/format.js";
import { live } from "../lib/live.js";
import { badge, code, empty, figure, when } from "../ui/parts.js";
import { table } from "../ui/table.js";

/** @param {View.Group} group @returns {Child} */
function first({ state, due_at }) {
  if (state === "deferred") return ["is retried ", when(due_at)];
  return state === "ready" ? "waits for a consumer" : "is with a consumer";
}

/** @param {View.Groups} found @returns {Child} */
function view({ group_by, count: all, indexing, largest, held_back }) {
  if (!largest.length) return empty("queue", "No group has messages", ["Messages are grouped by ", code(group_by), "."]);
  const held = new Set(held_back.map((group) => group.ref));
  const shown = [...held_back, ...largest.filter((group) => !held.has(group.ref))];
  return [
    table([
      { title: "Key", cell: (g) => [code(g.key), " ", held.has(g.ref) && badge("held back", "warn")] },
      { title: "Messages", kind: "number", cell: (g) => count(g.messages) },
      { title: "Its first message", cell: first },
      { title: "Failed attempts", kind: "number wide", cell: (g) => figure(g.attempts) },
    ], shown, (g) => g.ref),
    h("footer", { class: "pager muted" }, `${count(shown.length)} of ${plural(all, "group")} by ${group_by}: those that are held back, and the largest.`,
      indexing && " Older messages are still being indexed."),
  ];
}

/** Each load reads every group, so it polls slowly. @param {Page} page @param {string} name */
export const groups = ({ vhost, signal }, name) => live(signal, (inner) => get(route`queues/${vhost}/${name}/groups`, {}, inner), view, { everyMs: 5000 });
