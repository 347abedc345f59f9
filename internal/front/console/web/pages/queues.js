import { rightsIn, route } from "../lib/api.js";
import { h, render } from "../lib/dom.js";
import { create } from "../lib/edits.js";
import { rate } from "../lib/format.js";
import { go, linkTo } from "../lib/links.js";
import { ask } from "../ui/dialog.js";
import { tableEditor } from "../ui/editor.js";
import { checkbox, field, input } from "../ui/form.js";
import { pagedList, reachOf } from "../ui/list.js";
import { badge, button, countLink, empty, figure, named, objectLink, pageHead, when } from "../ui/parts.js";
import { queueArguments } from "../ui/presets.js";

/** @param {View.Queue} queue */
export const queueBadges = (queue) => [
  queue.parking && badge("error queue", queue.messages ? "bad" : ""),
  queue.paused && badge("paused", "warn"),
  queue.stream && badge("stream", "info"),
  queue.groups && badge("groups", "info"),
  queue.journal?.enabled && badge("journal", "info"),
  queue.exclusive && badge("exclusive"),
  queue.auto_delete && badge("auto-delete"),
  queue.policy && badge(["policy ", named(queue.policy)]),
];

/** @param {string} vhost */
function newQueue(vhost) {
  const name = input({ name: "name", required: true });
  const journal = checkbox("journal", "Keep a journal", false, "A copy of each consumed message, for spies to follow and replay.");
  const autoDelete = checkbox("auto_delete", "Delete it when its last consumer goes");
  const others = tableEditor("Arguments", queueArguments);
  ask({
    title: "New queue", verb: "Create", body: [field("Name", name), journal.node, autoDelete.node, others.node],
    async act(signal) {
      const settings = { ...(journal.box.checked && { "x-journal": true }), ...others.value() };
      await create(route`queues/${vhost}/${name.value}`, { durable: true, auto_delete: autoDelete.box.checked, arguments: settings }, signal);
      return "The queue was created.";
    },
    after: () => go(linkTo("queue", vhost, { name: name.value })),
  });
}

/** @param {Page} page */
export function queuesPage(page) {
  const { vhost } = page;
  const reach = reachOf(page, "queues"), actions = h("div", { class: "actions" });
  /** @type {(q: View.Queue, n: number, tab?: string) => Child} */
  const counted = (q, n, tab) => countLink(n, linkTo("queue", q.vhost, { name: q.name, tab }));
  /** @type {import("../ui/table.js").Column<View.Queue>[]} */
  const columns = [
    { title: "Name", sort: "name", cell: (q) => [objectLink(q.vhost, "queue", q.name), " ", queueBadges(q)] },
    ...reach.columns,
    { title: "Ready", sort: "messages_ready", kind: "number", cell: (q) => counted(q, q.messages_ready) },
    { title: "Unacked", sort: "messages_unacknowledged", kind: "number", cell: (q) => counted(q, q.messages_unacknowledged, "unacked") },
    { title: "Deferred", sort: "messages_deferred", kind: "number wide", cell: (q) => counted(q, q.messages_deferred, "deferred") },
    { title: "Consumers", sort: "consumers", kind: "number wide", cell: (q) => counted(q, q.consumers, "consumers") },
    { title: "In", sort: "message_stats.publish_details.rate", kind: "number wide", cell: (q) => figure(q.message_stats.publish_details.rate, rate) },
    { title: "Out", sort: "message_stats.deliver_get_details.rate", kind: "number wide", cell: (q) => figure(q.message_stats.deliver_get_details.rate, rate) },
    { title: "Oldest", sort: "oldest_message_at", kind: "number wide", cell: (q) => when(q.oldest_message_at) },
  ];
  return [
    pageHead("Queues", ["Open one to look at its messages without touching them. ", reach.note()], actions),
    pagedList(page, {
      url: reach.all ? route`queues` : route`queues/${vhost}`, noun: "queues", columns, key: (q) => JSON.stringify([q.vhost, q.name]), narrowedBy: reach.narrowedBy,
      none: () => empty("queue", "No queues yet", [reach.all ? "No virtual host has any." : "This virtual host has none.", " Clients usually declare their own."]),
      async prepare(_, signal) {
        const { any } = await rightsIn(vhost, {}, signal);
        render(actions, any.configure && button("New queue", () => newQueue(vhost), { icon: "plus", kind: "primary" }));
      },
    }).node,
  ];
}
