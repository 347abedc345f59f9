import { rightsIn, route } from "../lib/api.js";
import { h, render } from "../lib/dom.js";
import { create } from "../lib/edits.js";
import { count, rate } from "../lib/format.js";
import { go, linkTo } from "../lib/links.js";
import { ask } from "../ui/dialog.js";
import { tableEditor } from "../ui/editor.js";
import { checkbox, field, fieldRow, input, nameInput, select } from "../ui/form.js";
import { pagedList } from "../ui/list.js";
import { badge, button, figure, muted, named, objectLink, pageHead } from "../ui/parts.js";
import { exchangeArguments } from "../ui/presets.js";

/** @param {View.Exchange} exchange */
export const exchangeBadges = (exchange) => [
  exchange.internal && badge("internal"),
  exchange.auto_delete && badge("auto-delete"),
  exchange.policy && badge(["policy ", named(exchange.policy)]),
];

/** @param {string} vhost */
function newExchange(vhost) {
  const name = input({ name: "name", required: true });
  const type = select("type", ["direct", "topic", "fanout", "headers", "x-consistent-hash", "x-delayed-message"].map((kind) => [kind, kind]));
  const alternate = nameInput(vhost, () => ["exchange"], { name: "alternate" });
  const internal = checkbox("internal", "Only other exchanges may send to it");
  const autoDelete = checkbox("auto_delete", "Delete it when its last binding goes");
  const others = tableEditor("Arguments", exchangeArguments);
  ask({
    title: "New exchange", verb: "Create",
    body: [
      fieldRow(field("Name", name), field("Type", type)),
      field("Alternate exchange", alternate.node, "Optional. It gets what this one cannot bring to any queue."),
      internal.node, autoDelete.node, others.node,
    ],
    async act(signal) {
      await create(route`exchanges/${vhost}/${name.value}`, {
        type: type.value, durable: true, internal: internal.box.checked, auto_delete: autoDelete.box.checked,
        arguments: { ...(alternate.input.value && { "alternate-exchange": alternate.input.value }), ...others.value() },
      }, signal);
      return "The exchange was created.";
    },
    after: () => go(linkTo("exchange", vhost, { name: name.value })),
  });
}

/** @param {Page} page */
export function exchangesPage(page) {
  const { vhost } = page;
  const actions = h("div", { class: "actions" });
  /** @type {import("../ui/table.js").Column<View.Exchange>[]} */
  const columns = [
    { title: "Name", sort: "name", cell: (x) => [objectLink(vhost, "exchange", x.name), " ", exchangeBadges(x)] },
    { title: "Type", sort: "type", cell: (x) => x.type },
    { title: "Alternate", kind: "wide", cell: (x) => (x.alternate_exchange === null ? muted("–") : objectLink(vhost, "exchange", x.alternate_exchange)) },
    { title: "In", sort: "message_stats.publish_in_details.rate", kind: "number wide", cell: (x) => figure(x.message_stats.publish_in_details.rate, rate) },
    { title: "Out", sort: "message_stats.publish_out_details.rate", kind: "number wide", cell: (x) => figure(x.message_stats.publish_out_details.rate, rate) },
    { title: "Unroutable", sort: "unroutable", kind: "number", cell: (x) => (x.unroutable ? h("a", { href: linkTo("discards", vhost, { exchange: x.name }) }, badge(count(x.unroutable), "bad")) : figure(0)) },
  ];
  return [
    pageHead("Exchanges", "Where messages are published, and routed along bindings.", actions),
    pagedList(page, {
      url: route`exchanges/${vhost}`, noun: "exchanges", columns, key: (x) => x.name, none: () => null,
      async prepare(_, signal) {
        const { any } = await rightsIn(vhost, {}, signal);
        render(actions, any.configure && button("New exchange", () => newExchange(vhost), { icon: "plus", kind: "primary" }));
      },
    }).node,
  ];
}
