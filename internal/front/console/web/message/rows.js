// How a message looks in a list.
import { h } from "../lib/dom.js";
import { bytes, plural } from "../lib/format.js";
import { badge, muted, named } from "../ui/parts.js";
import { FILE_NAME, header } from "./envelope.js";

/** How much of each body a list asks for. */
export const GLIMPSE_BYTES = 120;

/** @param {View.Message} message */
export const titleOf = ({ properties, routing_key }) => properties.type || routing_key || properties.message_id || "Message";

/** @param {View.Message} message */
export function messageBadges(message) {
  const failed = header(message, "x-failures"), file = header(message, FILE_NAME);
  return [
    Array.isArray(failed) && badge(plural(failed.length, "failure"), "bad"),
    typeof file === "string" && badge(named(file)),
    message.claim && badge("claim", "info"),
    !!message.attachments?.length && badge(plural(message.attachments.length, "attachment"), "info"),
    !!message.properties.priority && badge(`priority ${message.properties.priority}`),
  ];
}

/** The cell that opens a message. @param {View.Message} message @param {() => unknown} open */
export const summary = (message, open) =>
  h("button", { type: "button", class: "summary", onclick: open },
    h("span", {}, h("strong", {}, named(titleOf(message))), " ", messageBadges(message)),
    h("code", { class: "muted" }, message.payload_encoding === "string" ? named(message.payload.replace(/\s+/g, " ").trim()) : "binary"));

/** @type {import("../ui/table.js").Column<View.Message>} */
export const sizeColumn = { title: "Size", kind: "number wide", cell: (message) => muted(bytes(message.payload_bytes)) };

/** @param {View.Message} message */
export function placeOf(message) {
  if (message.stream_offset !== undefined) return badge(`offset ${message.stream_offset}`);
  return message.lookup_id ? badge("consumed", "good") : badge(message.state);
}
