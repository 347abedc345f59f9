// The list of virtual hosts on the users' page.
import { create, get, route, send } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { count, plural, stored } from "../lib/format.js";
import { linkTo } from "../lib/links.js";
import { live } from "../lib/live.js";
import { ask, confirm } from "../ui/dialog.js";
import { field, input } from "../ui/form.js";
import { button, card, muted, named } from "../ui/parts.js";
import { table } from "../ui/table.js";

/** @param {Page} page @param {() => unknown} changed */
export function vhostsCard(page, changed) {
  const after = () => (region.reload(), changed());

  function add() {
    const name = input({ name: "name", required: true }), description = input({ name: "description" });
    ask({
      title: "New virtual host", verb: "Create", after, body: [field("Name", name), field("Description", description)],
      act: () => create(route`vhosts/${name.value}`, { description: description.value }).then(() => "The virtual host was created."),
    });
  }

  /** @param {View.VHost} vhost */
  const remove = (vhost) => confirm("Delete", ["the virtual host ", named(vhost.name)],
    `All its queues, exchanges, journals and policies, and ${plural(stored(vhost), "message")}, will be gone for good.`, () => send("DELETE", route`vhosts/${vhost.name}`), after);

  /** @param {View.VHost[]} vhosts @returns {Child} */
  const view = (vhosts) => table([
    { title: "Name", cell: (v) => h("a", { href: linkTo("queues", v.name) }, named(v.name)) },
    { title: "Description", kind: "wide", cell: (v) => muted(named(v.description)) },
    { title: "Messages", kind: "number", cell: (v) => count(stored(v)) },
    { title: h("span", { class: "unseen" }, "Actions"), kind: "tight", cell: (v) => button("Delete", () => remove(v), { kind: "small" }) },
  ], vhosts, (v) => v.name);

  const region = live(page.signal, (signal) => get(route`vhosts`, {}, signal), view, { everyMs: 10_000 });
  return card("Virtual hosts", button("New virtual host", add, { icon: "plus", kind: "small" }), region.node);
}
