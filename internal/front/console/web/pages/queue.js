import { change, get, remove, rightsIn, route, send } from "../lib/api.js";
import { h, render, replace } from "../lib/dom.js";
import { bytes, count, duration, plural, rate, stored } from "../lib/format.js";
import { go, linkTo, remember } from "../lib/links.js";
import { live } from "../lib/live.js";
import { onlyLatest } from "../lib/signals.js";
import { browser } from "../message/browser.js";
import { publish } from "../message/publish.js";
import { ask, confirm } from "../ui/dialog.js";
import { badge, button, empty, facts, linkButton, muted, named, pageHead, pairs, tabs, tiles } from "../ui/parts.js";
import { table } from "../ui/table.js";
import { bindings } from "./bindings.js";
import { groups } from "./groups.js";
import { queueBadges } from "./queues.js";
import { readUses, usesWarning } from "./uses.js";

const MAX_CONSUMERS = 200;

/** @param {string} vhost @param {View.Governed} object @returns {[string, Child][]} */
export const settingsOf = (vhost, object) => [
  ["Arguments", Object.keys(object.arguments).length ? pairs(object.arguments) : muted("none")],
  ["Policy", object.policy
    ? [h("a", { href: linkTo("policy", vhost, { name: object.policy }) }, named(object.policy)), " ", !object.operator_policy && pairs(object.effective_policy_definition)]
    : muted("none matches")],
  ["Operator policy", object.operator_policy
    && [h("a", { href: linkTo("policy", vhost, { name: object.operator_policy, operator: true }) }, named(object.operator_policy)), " ", pairs(object.effective_policy_definition)]],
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

/** @type {(vhost: string, name: string, signal: AbortSignal) => Promise<View.Queue>} */
const readQueue = (vhost, name, signal) => get(route`queues/${vhost}/${name}`, {}, signal);

/** @param {string} vhost @param {string} name @param {() => unknown} after */
function purge(vhost, name, after) {
  const size = (/** @type {View.Queue} */ q) => q.messages_ready + q.messages_deferred;
  confirm("Purge", named(name), {
    load: (signal) => readQueue(vhost, name, signal), size,
    view: (q) => h("p", {}, h("strong", {}, plural(size(q), "ready or deferred message")),
      " will be gone for good, whatever is filtered or chosen in the list. Those that consumers hold will stay."),
  }, async (signal) => {
    const { headers } = await change("DELETE", route`queues/${vhost}/${name}/contents`, { signal });
    const purged = Number(headers.get("X-Purged-Count"));
    return purged ? `Purged ${plural(purged, "message")}.` : { warning: "Nothing was purged: no message was waiting." };
  }, after);
}

/** @param {View.Queue} queue @param {() => unknown} after */
function pauseOrResume({ vhost, name, paused }, after) {
  const verb = paused ? "Resume" : "Pause";
  ask({
    title: [verb, " ", named(name), "?"], verb, after,
    body: h("p", {}, paused ? "Its consumers get messages again." : "Its consumers stay connected, and get nothing until it is resumed. Messages still arrive, expire and overflow."),
    act: (signal) => send("POST", route`queues/${vhost}/${name}/${verb.toLowerCase()}`, undefined, signal).then(() => `${verb}d.`),
  });
}

/** A stream's messages are its journal's entries, which the Spy page shows. @param {View.Queue} queue @param {boolean} maySpy */
const streamContents = ({ vhost, name, stream, messages }, maySpy) => empty("spy", `This stream holds ${plural(messages, "message")}`,
  `${messages ? `The oldest has the offset ${stream?.first_offset}. ` : ""}The next will get the offset ${stream?.next_offset}.`,
  maySpy && linkButton("See them, and the cursors", linkTo("spy", vhost, { name }), "spy"));

/** @param {string} vhost @param {string} name */
const deleteQueue = (vhost, name) => confirm("Delete", named(name), {
  load: (signal) => Promise.all([readQueue(vhost, name, signal), readUses(vhost, "queue", name, signal)]),
  view: ([q, uses]) => [
    h("p", {}, `The queue, its bindings and ${plural(stored(q), "message")} will be gone for good.`, q.consumers > 0 && ` ${plural(q.consumers, "consumer")} will be cancelled.`),
    usesWarning(vhost, uses),
  ],
  size: ([q, uses]) => stored(q) + uses.total_count,
}, (signal) => remove(route`queues/${vhost}/${name}`, signal), () => go(linkTo("queues", vhost)));

/** @param {Page} page */
export function queuePage(page) {
  const { vhost, params } = page;
  const name = params.get("name") ?? "";
  const about = h("span"), switcher = h("div"), panel = h("div"), actions = h("div", { class: "actions" });
  /** @type {View.Queue | undefined} */
  let queue;
  let maySpy = false;
  const nextTab = onlyLatest(page.signal);
  /** @type {{node: Node, reload: () => unknown} | undefined} */
  let content;

  const tab = () => params.get("tab") ?? "ready";
  const reload = () => (summary.reload(), content?.reload());
  /** @type {(signal: AbortSignal) => Promise<View.Queue>} */
  const load = (signal) => readQueue(vhost, name, signal);

  function showTabs() {
    const counted = (/** @type {string} */ label, /** @type {number | undefined} */ n) => [label, n !== undefined && badge(count(n))];
    render(switcher, tabs("Parts of the queue", tab(), openTab, [
      ["ready", counted("Ready", queue?.messages_ready)],
      ["deferred", counted("Deferred", queue?.messages_deferred)],
      ["unacked", counted("Unacknowledged", queue?.messages_unacknowledged)],
      ...(queue?.groups ? [/** @type {[string, Child]} */ (["groups", counted("Groups", queue.groups.count)])] : []),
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
    else if (chosen === "groups") content = groups(inner, name);
    else if (chosen === "ready" && queue?.stream) content = live(inner.signal, load, (q) => streamContents(q, maySpy));
    else content = browser(inner, name, ["deferred", "unacked"].includes(chosen) ? chosen : "ready", reload);
    replace(panel, content.node);
    showTabs();
  }

  /** @param {View.Queue} q @param {View.Rights} rights @returns {Child} */
  const buttons = (q, { queues: [may, journal], exchanges: [byDefault] }) => [
    linkButton("Map", linkTo("map", vhost, { queue: name }), "map"),
    journal.read && linkButton("Spy", linkTo("spy", vhost, { name }), "spy"),
    may.configure && button(q.paused ? "Resume" : "Pause", () => pauseOrResume(q, reload), { icon: q.paused ? "play" : "pause" }),
    // Only the connection that owns an exclusive queue may do these.
    !q.exclusive && [may.read && !q.stream && button("Purge", () => purge(vhost, name, reload)), may.configure && button("Delete", () => deleteQueue(vhost, name))],
    byDefault.write && button("Publish", () => publish(vhost, "", name, reload), { icon: "send", kind: "primary" }),
  ];

  const names = { queues: [name, `${name};journal`], exchanges: [""] };
  const summary = live(page.signal, (signal) => Promise.all([load(signal), rightsIn(vhost, names, signal)]), ([q, rights]) => {
    const provesToBeStream = q.stream && !queue;
    queue = q;
    maySpy = rights.queues[1].read;
    if (provesToBeStream && tab() === "ready") openTab("ready");
    const discarded = Object.values(q.discards ?? {}).reduce((sum, n) => sum + n, 0);
    render(about, "Queue ", queueBadges(q), " ", discarded > 0 && h("a", { href: linkTo("discards", vhost, { queue: name }) }, `${count(discarded)} discarded`));
    render(actions, buttons(q, rights));
    showTabs();
    return tiles(
      ["Messages", count(stored(q)), bytes(q.message_bytes)],
      ["Oldest", q.oldest_message_at ? duration(Date.now() - q.oldest_message_at) : "–", "since it was due"],
      ["In", rate(q.message_stats.publish_details.rate), "published"],
      ["Out", rate(q.message_stats.deliver_get_details.rate), `${rate(q.message_stats.ack_details.rate)} acknowledged`]);
  });
  openTab(tab());

  return [
    pageHead(named(name), about, actions),
    summary.node,
    h("section", { class: "card details" }, switcher, panel),
  ];
}
