// How a message looks in a list.
import { h } from "../lib/dom.js";
import { bytes, plural } from "../lib/format.js";
import { badge, muted, named, objectLink, when } from "../ui/parts.js";
import { table } from "../ui/table.js";
import { header } from "./envelope.js";

/** How much of each body a list asks for. */
export const GLIMPSE_BYTES = 120;

/** @param {View.Message} message */
export const titleOf = ({ properties, routing_key }) => properties.type || routing_key || properties.message_id || "Message";

/** @param {View.Message} message */
export function messageBadges(message) {
  const failed = header(message, "x-failures");
  return [
    Array.isArray(failed) && badge(plural(failed.length, "failure"), "bad"),
    message.claim && badge("claim", "info"),
    !!message.attachments?.length && badge(plural(message.attachments.length, "attachment"), "info"),
    !!message.properties.priority && badge(`priority ${message.properties.priority}`),
  ];
}

/** The cell that opens a message. @param {View.Message} message @param {() => unknown} open */
export const summary = (message, open) =>
  h("button", { type: "button", class: "summary", onclick: open },
    h("span", {}, h("strong", {}, named(titleOf(message))), " ", messageBadges(message)),
    h("code", { class: "muted" }, message.payload_encoding === "string" ? named(message.payload.replace(/\s+/g, " ")) : "binary"));

/** @type {import("../ui/table.js").Column<View.Message>} */
export const sizeColumn = { title: "Size", kind: "number wide", cell: (message) => muted(bytes(message.payload_bytes)) };

/** @param {View.Message} message */
export const placeOf = (message) => (message.lookup_id ? badge("consumed", "good") : badge(message.state));

/** @param {View.Message} message */
const timeOf = (message) => message.consumed_at ?? message.arrived_at ?? 0;

/** In queues and journals together, oldest first. @param {View.Found} found */
export const sightingsOf = (found) => [...(found.queues ?? []), ...(found.journals ?? [])].sort((a, b) => timeOf(a.message) - timeOf(b.message));

/** @param {View.Sighting[]} sightings @param {(sighting: View.Sighting) => unknown} open */
export const sightingsTable = (sightings, open) => table([
  { title: "Message", kind: "fill", cell: (s) => summary(s.message, () => open(s)) },
  { title: "Queue", kind: "place", cell: (s) => [objectLink(s.vhost, "queue", s.queue), " ", placeOf(s.message)] },
  { title: "When", kind: "number wide", cell: (s) => when(timeOf(s.message)) },
], sightings, (s) => `${s.queue} ${s.message.ref} ${s.message.lookup_id}`);
