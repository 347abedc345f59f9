import { exchangeID, get, route } from "../lib/api.js";
import { h, render } from "../lib/dom.js";
import { bytes, count, exchangeName, plural } from "../lib/format.js";
import { linkTo, remember } from "../lib/links.js";
import { select } from "../ui/form.js";
import { pagedList } from "../ui/list.js";
import { badge, card, code, empty, muted, named, notice, objectLink, pageHead, reasonBadge, when } from "../ui/parts.js";

const reasons = ["unroutable", "expired", "over-limit", "rejected", "duplicate", "purged"];
const KEEPER = "cloakroom.unroutable";

/** @param {string} vhost @param {string} exchange @param {string} key */
const traceLink = (vhost, exchange, key) => h("a", { href: linkTo("map", vhost, { exchange, key }) }, "Trace it");

/** @param {string} vhost @returns {import("../ui/table.js").Column<View.Discard>[]} */
const columns = (vhost) => [
  { title: "When", kind: "tight", cell: (d) => when(d.at) },
  { title: "Reason", kind: "tight", cell: (d) => reasonBadge(d.reason) },
  { title: "At", cell: (d) => [objectLink(vhost, d.kind, d.name), " ", muted(d.kind), d.routing_key && h("div", { class: "narrow" }, code(d.routing_key))] },
  { title: "Routing key", kind: "wide", cell: (d) => [d.routing_key && code(d.routing_key), " ", d.reason === "unroutable" && traceLink(vhost, d.exchange, d.routing_key)] },
  { title: "Message", kind: "wide", cell: (d) => [d.type && named(d.type), " ", d.message_id && muted(named(d.message_id)),
    d.correlation_id && h("div", {}, muted("in "), h("a", { href: linkTo("find", vhost, { by: "correlation_id", q: d.correlation_id }) }, named(d.correlation_id)))] },
  { title: "Size", kind: "number wide", cell: (d) => muted(bytes(d.payload_bytes)) },
];

/** An exchange's count of unroutable messages takes in more than its discards. @param {string} vhost @param {string | undefined} exchange @param {View.Unrouted} unrouted */
function fates(vhost, exchange, { count: all, discarded, returned, kept, dead_letters, last_key, last_at }) {
  if (!all || (exchange === undefined && all === discarded)) return undefined;
  /** @type {[number, Child][]} */
  const rows = [
    [discarded, "Discarded, with the reason unroutable."],
    [returned, "Returned to a publisher that had set mandatory, as the console does. The broker keeps no copy and no line."],
    [kept, ["Kept in the queue ", objectLink(vhost, "queue", KEEPER), "."]],
    [dead_letters, "Dead letters with no route. Each is a discard of the queue that it left, or was parked in that queue's error queue."],
    [all - discarded - returned - kept - dead_letters, "Refused, or part of a transaction that did not commit, or counted before the broker told these apart."],
  ];
  return card(`What became of ${plural(all, "unroutable message")}`,
    exchange !== undefined && !!last_at && [muted("The latest, ", when(last_at), ", had the key"), last_key ? code(last_key) : muted("(empty)"), traceLink(vhost, exchange, last_key)],
    h("ul", { class: "problems fates" }, rows.map(([n, text]) => n > 0 && h("li", {}, h("span", {}, badge(count(n), "warn")), h("span", {}, text)))));
}

/** @param {View.DiscardCounts} counts */
const total = (counts) => Object.values(counts.reasons).reduce((sum, n) => sum + n, 0);

/** Says what the list cannot show. @param {View.DiscardCounts} counts */
const omissions = (counts) => [
  counts.hidden > 0 && notice("warn", `Not shown: ${plural(counts.hidden, "discard")} at queues or exchanges that you have no permission to read.`),
  counts.forgotten > 0 && notice("info", `Not shown: ${plural(counts.forgotten, "discard")} past the log's bound. It keeps the latest 100 of each queue and exchange.`),
  counts.crowded && notice("info", "The log is kept only for the 1,000 queues and exchanges that were affected last, and that many have one."),
];

/** @param {View.DiscardCounts} counts @param {string} reason @param {boolean} narrowed To one queue or exchange. */
function none(counts, reason, narrowed) {
  const counted = reason ? (counts.reasons[reason] ?? 0) : total(counts);
  if (counted) return empty("discard", "No line is left to show", `The log has counted ${count(counted)}, and has only later discards now.`);
  if (counts.hidden) return empty("warning", "No discard that you may see", "A discard tells of a message, so it takes read permission on its queue or exchange.");
  if (total(counts)) return empty("search", `No discard has the reason ${reason}`, `Other reasons have ${count(total(counts))}.`);
  if (counts.unroutable.count) return empty("discard", "These left no line in the log", "What became of them is told above.");
  return empty("check", narrowed ? "Nothing was discarded here" : "Nothing was discarded in this virtual host",
    "A message that is unroutable, expires, overflows a queue or is deleted gets a line here.");
}

/** @param {Page} page */
export function discardsPage(page) {
  const { vhost, params } = page;
  const exchange = params.get("exchange") ?? undefined, queue = params.get("queue") ?? undefined;
  const place = exchange === undefined ? { queue } : { exchange: exchangeID(exchange), dead_letters: true };
  const narrowed = (exchange ?? queue) !== undefined;
  const reason = select("reason", [["", "Every reason"], ...reasons.map((name) => /** @type {[string, string]} */ ([name, name]))], params.get("reason") ?? "");
  reason.ariaLabel = "Reason";
  const about = h("div", { class: "stack follows" });
  /** @type {View.DiscardCounts} */
  let counts;
  const list = pagedList(page, {
    url: route`discards/${vhost}`, noun: "discards", columns: columns(vhost), key: (d) => `${d.at} ${d.name} ${d.message_id}`, tools: reason,
    search: "Search by name, key or id", searched: "the name of the queue or exchange, the routing key, the ids and the type",
    query: () => ({ reason: reason.value || undefined, ...place }),
    narrowedBy: () => reason.value && `the reason ${reason.value}`,
    async prepare(_, signal) {
      counts = await get(route`discard-counts/${vhost}`, place, signal);
      render(about, fates(vhost, exchange, counts.unroutable), omissions(counts));
    },
    none: () => none(counts, reason.value, narrowed),
  });
  reason.addEventListener("change", () => (remember(page, { reason: reason.value, page: 0 }), list.reload()));
  return [
    pageHead("Discards", !narrowed ? "The latest messages that are gone without having been consumed, and why." : [
      exchange === undefined ? ["The latest at the queue ", named(queue ?? "")] : ["The latest at the exchange ", named(exchangeName(exchange)), ", and the dead letters that it could not route"],
      ". ", h("a", { href: linkTo("discards", vhost) }, "Show all")]),
    about,
    list.node,
  ];
}
