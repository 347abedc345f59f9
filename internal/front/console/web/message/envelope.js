// The parts of the inspector that only read a message: its envelope, headers and failures.
import { h } from "../lib/dom.js";
import { isTime, moment, relative, valueText } from "../lib/format.js";
import { linkTo } from "../lib/links.js";
import { code, facts, muted, named, objectLink } from "../ui/parts.js";

/** The header that holds the name of the file from which a body came. */
export const FILE_NAME = "x-filename";

/** @param {View.Message} message @param {string} name @returns {View.Value | undefined} */
export const header = ({ properties }, name) => properties.headers?.[name];

/** @param {View.Value | undefined} at */
const time = (at) => !!at && [moment(at), isTime(at) && muted(" · ", relative(at))];

/** @param {string | undefined} value */
const text = (value) => value && named(value);

/** @param {string} vhost @param {View.Message} message */
export function envelope(vhost, message) {
  const p = message.properties;
  const sentAt = header(message, "x-sent-at") ?? (typeof p.timestamp === "number" ? p.timestamp * 1000 : p.timestamp);
  return facts([
    ["Exchange", objectLink(vhost, "exchange", message.exchange)],
    ["Routing key", message.routing_key && [code(message.routing_key), " ",
      h("a", { href: linkTo("map", vhost, { exchange: message.exchange, key: message.routing_key }) }, "Trace it")]],
    ["Message id", p.message_id && h("a", { href: linkTo("find", vhost, { q: p.message_id }) }, named(p.message_id))],
    ["Correlation id", p.correlation_id && h("a", { href: linkTo("find", vhost, { by: "correlation_id", q: p.correlation_id }) }, named(p.correlation_id))],
    ["Type", text(p.type)],
    ["File", text(valueText(header(message, FILE_NAME) ?? ""))],
    ["Content type", text([p.content_type, p.content_encoding].filter(Boolean).join(", "))],
    ["Sent by", [named(p.user_id ?? "Anonymous"), p.app_id && muted(" with ", named(p.app_id))]],
    ["Reply to", text(p.reply_to)],
    ["Priority", p.priority],
    ["Tag", message.app_specific],
    ["Sent", time(sentAt)],
    ["Arrived", time(message.arrived_at)],
    ["Due", time(message.due_at)],
    ["Expires", time(message.expires_at)],
    ["Time to live", p.expiration && [named(p.expiration), " ms"]],
    [message.stream_offset === undefined ? "Consumed" : "Stored", time(message.consumed_at)],
    ["Consumed by", text(message.consumed_by)],
  ]);
}

/** Every header, also those that other parts have explained. @param {View.Message} message */
export function headers({ properties }) {
  const all = Object.entries(properties.headers ?? {});
  return all.length > 0 && facts(all.map(([name, value]) => [code(name), named(valueText(value))]));
}

/** A sender can put anything in a header. @param {View.Value | undefined} value */
const listOf = (value) => (Array.isArray(value) ? value : []);

/** The failed attempts, and then each time that the message was dead-lettered or parked. @param {View.Message} message */
export function failures(message) {
  const attempts = listOf(header(message, "x-failures")).map((value) => {
    const [, stamp = "", why = valueText(value)] = /^\[([^\]]*)\] : ([^]*)$/.exec(valueText(value)) ?? [];
    const at = Date.parse(stamp);
    return h("li", {}, h("small", { class: "muted" }, isTime(at) ? moment(at) : stamp), h("pre", {}, why));
  });
  const deaths = listOf(header(message, "x-death")).toReversed().map((value) => {
    const { queue = "", reason = "", count = 1, time: seconds } = /** @type {View.Table} */ (Object(value));
    return h("li", { class: "death" }, h("small", { class: "muted" }, typeof seconds === "number" && moment(seconds * 1000)),
      h("div", {}, "Left ", code(valueText(queue)), ": ", named(valueText(reason).replace("_", " ")), count !== 1 && `, ${valueText(count)} times`));
  });
  return attempts.length + deaths.length > 0 && h("ol", { class: "history" }, attempts, deaths);
}
