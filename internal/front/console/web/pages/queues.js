import { create, route } from "../lib/api.js";
import { rate } from "../lib/format.js";
import { go, linkTo } from "../lib/links.js";
import { ask } from "../ui/dialog.js";
import { tableEditor } from "../ui/editor.js";
import { checkbox, field, input } from "../ui/form.js";
import { pagedList } from "../ui/list.js";
import { badge, button, empty, figure, named, objectLink, pageHead, when } from "../ui/parts.js";
import { queueArguments } from "../ui/presets.js";

/** @param {View.Queue} queue */
export const queueBadges = (queue) => [
  queue.parking && badge("error queue", queue.messages ? "bad" : ""),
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
    async act() {
      const settings = { ...(journal.box.checked && { "x-journal": true }), ...others.value() };
      await create(route`queues/${vhost}/${name.value}`, { durable: true, auto_delete: autoDelete.box.checked, arguments: settings });
      return "The queue was created.";
    },
    after: () => go(linkTo("queue", vhost, { name: name.value })),
  });
}

/** @param {Page} page */
export function queuesPage(page) {
  const { vhost } = page;
  const add = () => button("New queue", () => newQueue(vhost), { icon: "plus", kind: "primary" });
  /** @type {import("../ui/table.js").Column<View.Queue>[]} */
  const columns = [
    { title: "Name", sort: "name", cell: (q) => [objectLink(vhost, "queue", q.name), " ", queueBadges(q)] },
    { title: "Ready", sort: "messages_ready", kind: "number", cell: (q) => figure(q.messages_ready) },
    { title: "Unacked", sort: "messages_unacknowledged", kind: "number", cell: (q) => figure(q.messages_unacknowledged) },
    { title: "Deferred", sort: "messages_deferred", kind: "number wide", cell: (q) => figure(q.messages_deferred) },
    { title: "Consumers", sort: "consumers", kind: "number wide", cell: (q) => figure(q.consumers) },
    { title: "In", sort: "message_stats.publish_details.rate", kind: "number wide", cell: (q) => figure(q.message_stats.publish_details.rate, rate) },
    { title: "Out", sort: "message_stats.deliver_get_details.rate", kind: "number wide", cell: (q) => figure(q.message_stats.deliver_get_details.rate, rate) },
    { title: "Oldest", sort: "oldest_message_at", kind: "number wide", cell: (q) => when(q.oldest_message_at) },
  ];
  return [
    pageHead("Queues", "Where messages wait. Open one to look at its messages without touching them.", add()),
    pagedList(page, {
      url: route`queues/${vhost}`, noun: "queues", columns, key: (q) => q.name,
      none: () => empty("queue", "No queues yet", "Clients usually declare their own. You can also make one here, or import definitions.", add()),
    }).node,
  ];
}
