import { holds, remove, rightsIn, route, send } from "../lib/api.js";
import { h, render } from "../lib/dom.js";
import { create } from "../lib/edits.js";
import { ask, confirm } from "../ui/dialog.js";
import { tableEditor } from "../ui/editor.js";
import { field, fieldRow, input, nameInput } from "../ui/form.js";
import { pagedList } from "../ui/list.js";
import { badge, button, code, empty, muted, named, objectLink, pageHead, when } from "../ui/parts.js";
import { messageHeaders } from "../ui/presets.js";

/** @param {Page} page @param {() => unknown} after */
function newSchedule({ vhost, user }, after) {
  const standIn = input({ name: "user", required: true });
  const name = input({ name: "name", required: true }), cron = input({ name: "cron", required: true });
  const timezone = input({ name: "timezone", placeholder: "UTC" }), key = input({ name: "routing_key" });
  const exchange = nameInput(vhost, () => ["exchange"], { name: "exchange" });
  const payload = h("textarea", { name: "payload", rows: 4, spellcheck: "false" });
  const headers = tableEditor("Headers", messageHeaders);
  ask({
    title: "New schedule", verb: "Create", after,
    body: [
      field("Name", name),
      fieldRow(field("Times", cron, "Such as 30 2 * * mon-fri, @daily or @every 90s."), field("Time zone", timezone, "Such as Europe/Berlin.")),
      fieldRow(field("Exchange", exchange.node, "Leave it empty to send to a queue."), field("Routing key or queue", key)),
      field("Body", payload), headers.node,
      user.by_token && field("User", standIn, "It publishes with this user's permission, since your own ends with your token."),
    ],
    async act(signal) {
      await create(route`schedules/${vhost}/${name.value}`, {
        cron: cron.value, timezone: timezone.value, exchange: exchange.input.value, routing_key: key.value, user: standIn.value,
        payload: payload.value, properties: { headers: headers.value() },
      }, signal);
      return "The schedule was created.";
    },
  });
}

/** @param {View.Schedule} schedule @param {() => unknown} after */
function pauseOrResume({ vhost, name, paused }, after) {
  const verb = paused ? "Resume" : "Pause";
  ask({
    title: [verb, " ", named(name), "?"], verb, after,
    body: h("p", {}, paused ? "It ticks again from now on." : "Ticks that come while it is paused are never published."),
    act: (signal) => send("POST", route`schedules/${vhost}/${name}/${verb.toLowerCase()}`, undefined, signal).then(() => `${verb}d.`),
  });
}

/** @param {View.Schedule} schedule @param {() => unknown} after */
const deleteSchedule = ({ vhost, name }, after) => confirm("Delete", named(name), "It will publish nothing more. The messages that it has published stay.",
  (signal) => remove(route`schedules/${vhost}/${name}`, signal), after);

/** @param {Page} page */
export function schedulesPage(page) {
  const { vhost } = page;
  const actions = h("div", { class: "actions" });
  const reload = () => void list.reload();
  /** The exchanges of the listed schedules to which the user may write. */
  let writable = new Set();
  /** @type {import("../ui/table.js").Column<View.Schedule>[]} */
  const columns = [
    { title: "Name", sort: "name", cell: (s) => [named(s.name), " ", s.paused && badge("paused", "warn"), s.reason && [badge("stopped", "bad"), " ", muted(named(s.reason))]] },
    { title: "Times", cell: (s) => [code(s.cron), " ", muted(s.timezone)] },
    { title: "To", kind: "wide", cell: (s) => (s.exchange ? [objectLink(vhost, "exchange", s.exchange), " ", code(s.routing_key)] : objectLink(vhost, "queue", s.routing_key)) },
    { title: "Next", sort: "next_at", kind: "number", cell: (s) => when(s.next_at) },
    { title: "Last", sort: "last_at", kind: "number wide", cell: (s) => when(s.last_at) },
    {
      title: h("span", { class: "unseen" }, "Actions"), kind: "tight",
      cell: (s) => writable.has(s.exchange) && [
        button(s.paused ? "Resume" : "Pause", () => pauseOrResume(s, reload), { kind: "small" }), " ", button("Delete", () => deleteSchedule(s, reload), { kind: "small" }),
      ],
    },
  ];
  const list = pagedList(page, {
    url: route`schedules/${vhost}`, noun: "schedules", columns, key: (s) => s.name,
    none: () => empty("clock", "No schedules yet", "A schedule has the broker publish a message at set times, once, whether or not any client is running."),
    async prepare(items, signal) {
      const exchanges = [...new Set(items.map((s) => s.exchange))];
      const rights = await rightsIn(vhost, { exchanges }, signal);
      writable = new Set(exchanges.filter((_, i) => rights.exchanges[i].write));
      render(actions, rights.any.write && (!page.user.by_token || holds(page.user, "administrator")) && button("New schedule", () => newSchedule(page, reload), { icon: "plus", kind: "primary" }));
    },
  });
  return [pageHead("Schedules", "Messages that the broker publishes at set times.", actions), list.node];
}
