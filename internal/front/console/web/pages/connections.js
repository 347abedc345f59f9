import { route, send } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { count, valueText } from "../lib/format.js";
import { confirm } from "../ui/dialog.js";
import { pagedList } from "../ui/list.js";
import { badge, button, code, empty, muted, named, pageHead, when } from "../ui/parts.js";

/** @param {Page} page */
export function connectionsPage(page) {
  /** @param {View.Connection} c */
  const close = (c) => confirm("Close", named(c.user_provided_name ?? c.name), "Its unacknowledged messages go back to their queues. Most clients will connect again.",
    () => send("DELETE", route`connections/${c.name}`), list.reload);

  /** @type {import("../ui/table.js").Column<View.Connection>[]} */
  const columns = [
    { title: "Connection", sort: "name", cell: (c) => [c.user_provided_name && h("div", {}, h("strong", {}, named(c.user_provided_name))), muted(named(c.name))] },
    { title: "User", sort: "user", kind: "wide", cell: (c) => named(c.user) },
    { title: "Client", kind: "wide", cell: ({ client_properties: { product = "", version = "" } }) => named(`${valueText(product)} ${valueText(version)}`) },
    { title: "State", sort: "state", cell: (c) => [badge(c.state, c.state === "running" ? "good" : "bad"), c.ssl && badge("TLS")] },
    { title: "Channels", sort: "channels", kind: "number wide", cell: (c) => count(c.channels) },
    { title: "Opened", sort: "connected_at", kind: "number wide", cell: (c) => when(c.connected_at) },
    { title: h("span", { class: "unseen" }, "Actions"), kind: "tight", cell: (c) => button("Close", () => close(c), { kind: "small" }) },
  ];
  const list = pagedList(page, {
    url: route`vhosts/${page.vhost}/connections`, noun: "connections", search: "Search by address", columns, key: (c) => c.name,
    none: () => empty("connection", "No client is connected", ["AMQP clients use this same port: ", code(`${location.protocol.replace("http", "amqp")}//${location.host}`)]),
  });
  return [pageHead("Connections", "The AMQP clients of this virtual host."), list.node];
}
