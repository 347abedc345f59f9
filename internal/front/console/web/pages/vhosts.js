// The list of virtual hosts on the users' page.
import { get, remove, route } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { create } from "../lib/edits.js";
import { count, plural, stored } from "../lib/format.js";
import { linkTo } from "../lib/links.js";
import { live } from "../lib/live.js";
import { ask, confirm } from "../ui/dialog.js";
import { field, input } from "../ui/form.js";
import { button, card, muted, named } from "../ui/parts.js";
import { table } from "../ui/table.js";

/** @param {string} name @param {AbortSignal} signal */
async function contents(name, signal) {
  const first = { page: 1, page_size: 1, columns: "name" };
  /** @type {[View.VHost, View.Paged<View.Named>, View.Paged<View.Named>, {entries: number, stream_messages?: number}[]]} */
  const [vhost, queues, connections, journals] = await Promise.all([
    get(route`vhosts/${name}`, {}, signal), get(route`queues/${name}`, first, signal),
    get(route`vhosts/${name}/connections`, first, signal), get(route`journals/${name}`, { columns: "entries,stream_messages" }, signal),
  ]);
  const entries = journals.reduce((sum, j) => sum + j.entries - (j.stream_messages ?? 0), 0);
  return { messages: stored(vhost), queues: queues.total_count, connections: connections.total_count, entries };
}

/** @param {string} name @param {() => unknown} after */
const deleteVHost = (name, after) => confirm("Delete", ["the virtual host ", named(name)], {
  load: (signal) => contents(name, signal),
  view: ({ messages, queues, connections, entries }) => h("p", {},
    h("strong", {}, `${plural(messages, "message")} in ${plural(queues, "queue")}`),
    `, ${plural(entries, "journal entry", "journal entries")}, and all its exchanges and policies will be gone for good.`,
    connections > 0 && ` ${plural(connections, "connection")} will be closed.`),
  size: ({ messages, queues }) => messages + queues,
}, (signal) => remove(route`vhosts/${name}`, signal), after);

/** @param {Page} page @param {() => unknown} changed */
export function vhostsCard(page, changed) {
  const after = () => (region.reload(), changed());

  function add() {
    const name = input({ name: "name", required: true }), description = input({ name: "description" });
    ask({
      title: "New virtual host", verb: "Create", after, body: [field("Name", name), field("Description", description)],
      act: (signal) => create(route`vhosts/${name.value}`, { description: description.value }, signal).then(() => "The virtual host was created."),
    });
  }

  /** @param {View.VHost[]} vhosts @returns {Child} */
  const view = (vhosts) => table([
    { title: "Name", cell: (v) => h("a", { href: linkTo("queues", v.name) }, named(v.name)) },
    { title: "Description", kind: "wide", cell: (v) => muted(named(v.description)) },
    { title: "Messages", kind: "number", cell: (v) => count(stored(v)) },
    { title: h("span", { class: "unseen" }, "Actions"), kind: "tight", cell: (v) => button("Delete", () => deleteVHost(v.name, after), { kind: "small" }) },
  ], vhosts, (v) => v.name);

  const region = live(page.signal, (signal) => get(route`vhosts`, {}, signal), view, { everyMs: 5000 });
  return card("Virtual hosts", button("New virtual host", add, { icon: "plus", kind: "small" }), region.node);
}
