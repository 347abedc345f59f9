// The bindings that lead to a queue or an exchange, or from an exchange.
import { exchangeID, route, send } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { ask, confirm } from "../ui/dialog.js";
import { tableEditor } from "../ui/editor.js";
import { field, fieldRow, input, nameInput, select } from "../ui/form.js";
import { pagedList } from "../ui/list.js";
import { button, code, empty, muted, named, objectLink, pairs } from "../ui/parts.js";
import { bindingArguments } from "../ui/presets.js";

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
      field("Routing key", key, "On a topic exchange, * stands for one word and # for any number."),
      table.node,
    ],
    async act() {
      const url = way === "to" ? between(vhost, other.input.value, kind, name) : between(vhost, name, otherKind.value, other.input.value);
      await send("POST", url, { routing_key: key.value, arguments: table.value() });
      return "The binding was added.";
    },
  });
}

/** @param {Page} page @param {View.Kind} kind @param {string} name @param {"to" | "from"} way */
export function bindings(page, kind, name, way) {
  const { vhost } = page;
  const reload = () => list.reload();

  /** @param {View.Binding} b */
  const unbind = (b) => confirm("Delete", "this binding", [named(b.source), " will no longer send these messages to ", named(b.destination), "."],
    () => send("DELETE", `${between(vhost, b.source, b.destination_type, b.destination)}/~${encodeURIComponent(b.properties_key)}`), reload);

  /** @type {import("../ui/table.js").Column<View.Binding>[]} */
  const columns = [
    way === "to"
      ? { title: "From", cell: (b) => objectLink(vhost, "exchange", b.source) }
      : { title: "To", cell: (b) => [objectLink(vhost, b.destination_type, b.destination), " ", muted(b.destination_type)] },
    { title: "Routing key", cell: (b) => (b.routing_key ? code(b.routing_key) : muted("none")) },
    { title: "Arguments", kind: "wide", cell: (b) => pairs(b.arguments) },
    { title: h("span", { class: "unseen" }, "Actions"), kind: "tight", cell: (b) => (b.source ? button("Unbind", () => unbind(b), { kind: "small" }) : muted("built in")) },
  ];
  const list = pagedList(page, {
    url: kind === "queue"
      ? route`queues/${vhost}/${name}/bindings`
      : route`exchanges/${vhost}/${exchangeID(name)}/bindings/${way === "to" ? "destination" : "source"}`,
    noun: "bindings", columns, search: false,
    key: (b) => JSON.stringify([b.source, b.destination_type, b.destination, b.properties_key]),
    tools: !!name && button("New binding", () => bind(vhost, kind, name, way, reload), { icon: "plus" }),
    none: () => empty("map", "No bindings", way === "to" ? "No exchange passes messages on to this one." : "All that is published here goes to the alternate, or is unroutable."),
  });
  return list;
}
