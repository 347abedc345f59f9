import { route } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { bytes, exchangeName } from "../lib/format.js";
import { linkTo, remember } from "../lib/links.js";
import { select } from "../ui/form.js";
import { pagedList } from "../ui/list.js";
import { badge, code, empty, muted, named, objectLink, pageHead, when } from "../ui/parts.js";

const reasons = ["unroutable", "expired", "over-limit", "rejected", "duplicate", "purged"];

/** @param {string} vhost @returns {import("../ui/table.js").Column<View.Discard>[]} */
export const discardColumns = (vhost) => [
  { title: "When", kind: "tight", cell: (d) => when(d.at) },
  { title: "Reason", kind: "tight", cell: (d) => badge(d.reason, d.reason === "unroutable" ? "bad" : ["duplicate", "purged"].includes(d.reason) ? "" : "warn") },
  { title: "At", cell: (d) => [objectLink(vhost, d.kind, d.name), " ", muted(d.kind), d.routing_key && h("div", { class: "narrow" }, code(d.routing_key))] },
  { title: "Routing key", kind: "wide", cell: (d) => [d.routing_key && code(d.routing_key), " ",
    d.reason === "unroutable" && h("a", { href: linkTo("map", vhost, { exchange: d.exchange, key: d.routing_key }) }, "Trace it")] },
  { title: "Message", kind: "wide", cell: (d) => [d.type && named(d.type), " ", d.message_id && muted(named(d.message_id))] },
  { title: "Size", kind: "number wide", cell: (d) => muted(bytes(d.payload_bytes)) },
];

/** @param {Page} page */
export function discardsPage(page) {
  const { vhost, params } = page;
  const exchange = params.get("exchange") ?? undefined;
  const reason = select("reason", [["", "Every reason"], ...reasons.map((name) => /** @type {[string, string]} */ ([name, name]))], params.get("reason") ?? "");
  reason.ariaLabel = "Reason";
  const list = pagedList(page, {
    url: route`discards/${vhost}`, noun: "discards", search: "Search by queue or exchange", columns: discardColumns(vhost), key: (d) => `${d.at} ${d.name} ${d.message_id}`, tools: reason,
    query: () => ({ reason: reason.value || undefined, exchange }),
    none: () => empty("check", "Nothing was discarded", "A message that is unroutable, expires, overflows a queue or is deleted gets a line here."),
  });
  reason.addEventListener("change", () => (remember(page, { reason: reason.value, page: 0 }), list.reload()));
  return [
    pageHead("Discards", exchange === undefined
      ? "The latest messages that are gone without having been consumed, and why."
      : ["The latest at the exchange ", named(exchangeName(exchange)), ". ", h("a", { href: linkTo("discards", vhost) }, "Show all")]),
    list.node,
  ];
}
