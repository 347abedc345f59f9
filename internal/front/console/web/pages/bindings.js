// The bindings that lead to a queue or an exchange, or from an exchange.
import { exchangeID, remove, rightsIn, route, send } from "../lib/api.js";
import { h, render } from "../lib/dom.js";
import { ask, confirm } from "../ui/dialog.js";
import { tableEditor } from "../ui/editor.js";
import { field, fieldRow, input, nameInput, select } from "../ui/form.js";
import { pagedList } from "../ui/list.js";
import { button, code, empty, muted, named, objectLink, pairs } from "../ui/parts.js";
import { bindingArguments } from "../ui/presets.js";
import { usesCard } from "./uses.js";

/** @param {string} vhost @param {string} source @param {string} kind @param {string} destination */
const between = (vhost, source, kind, destination) => route`bindings/${vhost}/e/${exchangeID(source)}/${kind[0]}/${exchangeID(destination)}`;

/** @param {string} vhost @param {View.Kind} kind @param {string} name @param {"to" | "from"} way @param {() => unknown} after */
function bind(vhost, kind, name, way, after) {
  const otherKind = select("kind", [["queue", "Queue"], ["exchange", "Exchange"]], way === "to" ? "exchange" : "queue");
  const other = nameInput(vhost, () => [otherKind.value === "queue" ? "queue" : "exchange"], { name: "other", required: true });
  const key = input({ name: "routing_key" });
  const table = tableEditor("Arguments", bindingArguments);
  ask({
    title: [`New binding ${way} `, named(name)], verb: "Bind", after,
    body: [
      way === "to" ? field("From the exchange", other.node) : fieldRow(field("To", otherKind), field("Name", other.node)),
      field("Routing key", key, "On a topic exchange, * stands for one word and # for any number. On a consistent-hash exchange it is a weight, such as 1."),
      table.node,
    ],
    async act(signal) {
      const url = way === "to" ? between(vhost, other.input.value, kind, name) : between(vhost, name, otherKind.value, other.input.value);
      await send("POST", url, { routing_key: key.value, arguments: table.value() }, signal);
      return "The binding was added.";
    },
  });
}

/** @param {Page} page @param {View.Kind} kind @param {string} name @param {"to" | "from"} way */
export function bindings(page, kind, name, way) {
  const { vhost } = page;
  const reload = () => list.reload();
  const tools = h("div", { class: "actions" });
  /** A binding takes read permission on its source, and write permission on its destination. @type {Set<View.Binding>} */
  let removable = new Set();

  /** @param {View.Binding[]} items @param {AbortSignal} signal */
  async function prepare(items, signal) {
    const names = [name, ...items.map((b) => (way === "to" ? b.source : b.destination))];
    const rights = await rightsIn(vhost, { queues: names, exchanges: names }, signal);
    const own = rights[`${kind}s`][0];
    removable = new Set(items.filter((b, i) => (way === "to" ? own.write && rights.exchanges[i + 1].read : own.read && rights[`${b.destination_type}s`][i + 1].write)));
    const mayBind = !!name && (way === "to" ? own.write && rights.any.read : own.read && rights.any.write);
    render(tools, mayBind && button("New binding", () => bind(vhost, kind, name, way, reload), { icon: "plus" }));
  }

  /** @param {View.Binding} b */
  const unbind = (b) => confirm("Delete", "this binding", [named(b.source), " will no longer send these messages to ", named(b.destination), "."],
    (signal) => remove(`${between(vhost, b.source, b.destination_type, b.destination)}/~${encodeURIComponent(b.properties_key)}`, signal), reload);

  /** @type {import("../ui/table.js").Column<View.Binding>[]} */
  const columns = [
    way === "to"
      ? { title: "From", cell: (b) => objectLink(vhost, "exchange", b.source) }
      : { title: "To", cell: (b) => [objectLink(vhost, b.destination_type, b.destination), " ", muted(b.destination_type)] },
    { title: "Routing key", cell: (b) => (b.routing_key ? code(b.routing_key) : muted("none")) },
    { title: "Arguments", kind: "wide", cell: (b) => pairs(b.arguments) },
    { title: h("span", { class: "unseen" }, "Actions"), kind: "tight", cell: (b) => (b.source ? removable.has(b) && button("Unbind", () => unbind(b), { kind: "small" }) : muted("built in")) },
  ];
  const list = pagedList(page, {
    url: kind === "queue"
      ? route`queues/${vhost}/${name}/bindings`
      : route`exchanges/${vhost}/${exchangeID(name)}/bindings/${way === "to" ? "destination" : "source"}`,
    noun: "bindings", columns, search: false, tools, prepare,
    key: (b) => JSON.stringify([b.source, b.destination_type, b.destination, b.properties_key]),
    none: () => empty("map", "No bindings", way === "to" ? "No exchange is bound to this one." : "All that is published here goes to the alternate, or is unroutable."),
  });
  return { node: h("div", {}, way === "to" && usesCard(page, kind, name), list.node), reload };
}
