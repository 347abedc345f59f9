import { get, holds, remove, route } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { count, plural, valueText } from "../lib/format.js";
import { linkTo } from "../lib/links.js";
import { confirm } from "../ui/dialog.js";
import { pagedList, reachOf } from "../ui/list.js";
import { badge, button, code, empty, linkButton, muted, named, pageHead, when } from "../ui/parts.js";

/** @param {Page} page */
export function connectionsPage(page) {
  const { vhost, user } = page, reach = reachOf(page, "connections");
  const seesAll = holds(user, "monitoring");
  let elsewhere = 0;

  /** @param {View.Connection} c */
  const close = (c) => confirm("Close", named(c.user_provided_name ?? c.name), "Its unacknowledged messages go back to their queues. Most clients will connect again.",
    (signal) => remove(route`connections/${c.name}`, signal), list.reload);

  /** @type {import("../ui/table.js").Column<View.Connection>[]} */
  const columns = [
    { title: "Connection", sort: "name", cell: (c) => [c.user_provided_name && h("div", {}, h("strong", {}, named(c.user_provided_name))), muted(named(c.name))] },
    ...reach.columns,
    { title: "User", sort: "user", kind: "wide", cell: (c) => named(c.user) },
    { title: "Client", kind: "wide", cell: ({ client_properties: { product = "", version = "" } }) => named(`${valueText(product)} ${valueText(version)}`) },
    { title: "State", sort: "state", cell: (c) => [badge(c.state, c.state === "running" ? "good" : "bad"), badge(c.ssl ? "TLS" : "no TLS"), c.auth_mechanism === "EXTERNAL" && badge("certificate"), !!c.token_expires_at && badge("token")] },
    { title: "Channels", sort: "channels", kind: "number wide", cell: (c) => count(c.channels) },
    { title: "Opened", sort: "connected_at", kind: "number wide", cell: (c) => when(c.connected_at) },
    { title: h("span", { class: "unseen" }, "Actions"), kind: "tight", cell: (c) => (c.user === user.name || holds(user, "administrator")) && button("Close", () => close(c), { kind: "small" }) },
  ];

  function none() {
    if (elsewhere) {
      return empty("connection", "No connection in this virtual host", `Others have ${plural(elsewhere, "connection")}.`,
        linkButton("Show them", linkTo("connections", vhost, { all: true }), "connection"));
    }
    if (!seesAll) return empty("connection", "You have no connection", "Those of other users are shown only to users with the tag monitoring.");
    // Under a path of its own, the page comes through a proxy, whose port is not the broker's.
    return empty("connection", "No client is connected", location.pathname === "/" && ["AMQP clients use the broker's one port, as the console does: ", code(`${location.protocol.replace("http", "amqp")}//${location.host}`)]);
  }

  const list = pagedList(page, {
    url: reach.all ? route`connections` : route`vhosts/${vhost}/connections`, noun: "connections", columns, key: (c) => c.name, none,
    search: "Search by name, user or address", searched: "the name, the address, the user, the client and the state", narrowedBy: reach.narrowedBy,
    async prepare(items, signal) {
      /** @type {View.Paged<View.Named> | undefined} */
      const all = items.length ? undefined : await get(route`connections`, { page: 1, page_size: 1, columns: "name" }, signal);
      elsewhere = all?.total_count ?? 0;
    },
  });
  return [pageHead("Connections", [seesAll ? "The AMQP clients. " : "Your own AMQP clients. ", reach.note()]), list.node];
}
