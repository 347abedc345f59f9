import { get, route, send } from "../lib/api.js";
import { h, render, replace } from "../lib/dom.js";
import { bytes, count, duration, plural, rate, stored } from "../lib/format.js";
import { go, linkTo, remember } from "../lib/links.js";
import { live } from "../lib/live.js";
import { onlyLatest } from "../lib/signals.js";
import { browser } from "../message/browser.js";
import { publish } from "../message/publish.js";
import { confirm } from "../ui/dialog.js";
import { badge, button, empty, facts, linkButton, muted, named, pageHead, pairs, tabs, tiles } from "../ui/parts.js";
import { table } from "../ui/table.js";
import { bindings } from "./bindings.js";
import { queueBadges } from "./queues.js";

const MAX_CONSUMERS = 200;

/** @param {string} vhost @param {View.Governed} object @returns {[string, Child][]} */
export const settingsOf = (vhost, object) => [
  ["Arguments", Object.keys(object.arguments).length ? pairs(object.arguments) : muted("none")],
  ["Policy", object.policy
    ? [h("a", { href: linkTo("policy", vhost, { name: object.policy }) }, named(object.policy)), " ", pairs(object.effective_policy_definition)]
    : muted("none matches")],
];

/** @param {string} vhost @param {View.Queue} queue */
function consumers(vhost, { consumer_details: all = [] }) {
  if (!all.length) return empty("connection", "Nobody is consuming", "Messages wait here until a client consumes or gets them.");
  return [table([
    { title: "Tag", cell: (c) => [named(c.consumer_tag), " ", !c.active && badge("standing by"), !c.ack_required && badge("no acks", "warn")] },
    { title: "Connection", kind: "wide", cell: ({ channel_details: { connection_name: q } }) => h("a", { href: linkTo("connections", vhost, { q }) }, named(q)) },
    { title: "User", cell: (c) => named(c.channel_details.user) },
    { title: "Prefetch", kind: "number wide", cell: (c) => c.prefetch_count || "no limit" },
    { title: "Unacked", kind: "number", cell: (c) => count(c.messages_unacknowledged) },
  ], all.slice(0, MAX_CONSUMERS), (c) => c.channel_details.name + c.consumer_tag),
  all.length > MAX_CONSUMERS && h("footer", { class: "pager muted" }, `The first ${MAX_CONSUMERS} of ${count(all.length)}`)];
}

/** @param {string} vhost @param {View.Queue} queue */
const settings = (vhost, queue) => h("div", { class: "padded" }, facts([
  ["Type", `${queue.type}, durable and replicated`],
  ...settingsOf(vhost, queue),
  ["Journal", queue.journal?.entries ? `${plural(queue.journal.entries, "entry", "entries")}, ${bytes(queue.journal.bytes)}` : muted("empty")],
]));

/** @param {Page} page */
export function queuePage(page) {
  const { vhost, params } = page;
  const name = params.get("name") ?? "";
  const url = route`queues/${vhost}/${name}`;
  const about = h("span"), switcher = h("div"), panel = h("div");
  /** @type {View.Queue | undefined} */
  let queue;
  const nextTab = onlyLatest(page.signal);
  /** @type {{node: Node, reload: () => unknown} | undefined} */
  let content;

  const tab = () => params.get("tab") ?? "ready";
  const reload = () => (summary.reload(), content?.reload());
  /** @type {(signal: AbortSignal) => Promise<View.Queue>} */
  const load = (signal) => get(url, {}, signal);

  function showTabs() {
    const counted = (/** @type {string} */ label, /** @type {number | undefined} */ n) => [label, n !== undefined && badge(count(n))];
    render(switcher, tabs("Parts of the queue", tab(), openTab, [
      ["ready", counted("Ready", queue?.messages_ready)],
      ["deferred", counted("Deferred", queue?.messages_deferred)],
      ["unacked", counted("Unacknowledged", queue?.messages_unacknowledged)],
      ["bindings", "Bindings"],
      ["consumers", counted("Consumers", queue?.consumers)],
      ["settings", "Settings"],
    ]));
  }

  /** @param {string} chosen */
  function openTab(chosen) {
    remember(page, { tab: chosen === "ready" ? "" : chosen, page: 0 });
    const inner = { ...page, signal: nextTab() };
    if (chosen === "bindings") content = bindings(inner, "queue", name, "to");
    else if (chosen === "consumers") content = live(inner.signal, load, (q) => consumers(vhost, q));
    else if (chosen === "settings") content = live(inner.signal, load, (q) => settings(vhost, q));
    else content = browser(inner, name, chosen, reload);
    replace(panel, content.node);
    showTabs();
  }

  const summary = live(page.signal, load, (q) => {
    queue = q;
    render(about, "Queue ", queueBadges(q));
    showTabs();
    return tiles(
      ["Messages", count(stored(q)), bytes(q.message_bytes)],
      ["Oldest", q.oldest_message_at ? duration(Date.now() - q.oldest_message_at) : "–", "since it was due"],
      ["In", rate(q.message_stats.publish_details.rate), "published"],
      ["Out", rate(q.message_stats.deliver_get_details.rate), `${rate(q.message_stats.ack_details.rate)} acknowledged`]);
  });
  openTab(tab());

  const purge = () => confirm("Purge", named(name),
    `${plural((queue?.messages_ready ?? 0) + (queue?.messages_deferred ?? 0), "ready or deferred message")}, and any that arrive meanwhile, will be gone for good. Those that consumers hold will stay.`,
    () => send("DELETE", `${url}/contents`), reload);
  const remove = () => confirm("Delete", named(name), `The queue, its bindings and ${plural(queue ? stored(queue) : 0, "message")} will be gone for good.`,
    () => send("DELETE", url), () => go(linkTo("queues", vhost)));

  return [
    pageHead(named(name), about,
      linkButton("Map", linkTo("map", vhost, { queue: name }), "map"),
      linkButton("Spy", linkTo("spy", vhost, { name }), "spy"),
      button("Purge", purge), button("Delete", remove),
      button("Publish", () => publish(vhost, "", name, reload), { icon: "send", kind: "primary" })),
    summary.node,
    h("section", { class: "card details" }, switcher, panel),
  ];
}
