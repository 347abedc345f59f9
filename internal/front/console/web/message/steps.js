// What a search has found: messages in queues and journals, and discards, as one list.
import { h } from "../lib/dom.js";
import { plural } from "../lib/format.js";
import { muted, named, objectLink, reasonBadge, when } from "../ui/parts.js";
import { table } from "../ui/table.js";
import { placeOf, summary } from "./rows.js";

/** @typedef {View.Sighting | View.Discard} Step */

/** In the broker's order, in which no message stands above its cause. @param {View.Found} found @returns {Step[]} */
export const stepsOf = (found) => [...found.queues, ...found.journals, ...found.discards].sort((a, b) => (a.step ?? 0) - (b.step ?? 0));

/** A discard has no body to open. @param {View.Discard} discard */
const gone = ({ type, routing_key, message_id }) =>
  h("div", { class: "summary gone" }, h("span", {}, h("strong", {}, named(type || routing_key || message_id || "Message"))), muted("Discarded ", named(message_id ?? "")));

/** @param {Step[]} steps @param {string} vhost Need not be named. @param {(sighting: View.Sighting) => unknown} open */
export const stepsTable = (steps, vhost, open) => table([
  { title: "Step", kind: "tight wide", cell: (s) => muted(s.step) },
  { title: "Message", kind: "fill", cell: (s) => ("message" in s ? summary(s.message, () => open(s)) : gone(s)) },
  { title: "Where", kind: "place", cell: (s) => [
    "message" in s ? [objectLink(s.vhost, "queue", s.queue), " ", placeOf(s.message)] : [objectLink(s.vhost, s.kind, s.name), " ", reasonBadge(s.reason)],
    s.vhost !== vhost && h("div", {}, muted("in ", named(s.vhost)))] },
  { title: "Since", kind: "number wide", cell: (s) => when("message" in s ? (s.message.consumed_at ?? s.message.arrived_at) : s.at) },
], steps, (s) => String(s.step));

/** The ways in which a message can escape a search, as far as they apply. @param {View.Unseen} unseen */
export const blindSpots = ({ vhosts, unreadable, forgotten, crowded, unjournalled }) => h("ul", { class: "changes padded" }, [
  vhosts > 0 && `You have no permission in ${plural(vhosts, "virtual host")}, so nothing there was searched.`,
  unreadable > 0 && `You may not read ${plural(unreadable, "queue, journal or log", "queues, journals or logs")} with something in them.`,
  forgotten > 0 && `The log of discards no longer has ${plural(forgotten, "discard")}: it keeps the latest 100 of each queue and exchange.`,
  crowded && "The log of discards is kept only for the 1,000 queues and exchanges that were affected last.",
  unjournalled > 0 && `A consumed message leaves no trace without a journal, and ${plural(unjournalled, "queue keeps", "queues keep")} none.`,
  "A message does not show if it was returned to its publisher, has left its journal, or is in a virtual host that you cannot see.",
].map((text) => text && h("li", {}, text)));
