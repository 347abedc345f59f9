import { rightsIn, route } from "../lib/api.js";
import { h, render, replace } from "../lib/dom.js";
import { bytes, clock, count } from "../lib/format.js";
import { go, linkTo, remember } from "../lib/links.js";
import { live } from "../lib/live.js";
import { afterTyping, onlyLatest } from "../lib/signals.js";
import { replay } from "../message/actions.js";
import { follow } from "../message/follow.js";
import { inspect } from "../message/inspector.js";
import { sizeColumn, summary } from "../message/rows.js";
import { form, nameInput, searchBox } from "../ui/form.js";
import { pagedList, reachOf } from "../ui/list.js";
import { badge, button, code, empty, iconButton, linkButton, muted, named, pageHead } from "../ui/parts.js";
import { table } from "../ui/table.js";
import { cursors } from "./cursors.js";

const FOLLOW_MS = 500;
/** The rows hold still for this long after the pointer has moved over them, or they could not be clicked. */
const AIMING_MS = 1200;
const RIGHTS_MS = 5000;
const howToJournal = () => ["A consumed message is journalled if its queue has the argument or policy ", code("journal"), ", or its sender set the header ", code("x-journal"), "."];

/** @param {Page} page */
function journals(page) {
  const { vhost } = page, reach = reachOf(page, "spy");
  const queue = nameInput(vhost, () => ["queue"], { name: "queue", required: true, placeholder: "Any queue's name", "aria-label": "Queue to spy on" });
  /** @type {import("../ui/table.js").Column<View.Journal>[]} */
  const columns = [
    { title: "Journal of", cell: (j) => h("a", { href: linkTo("spy", j.vhost, { name: j.queue }) }, named(j.queue)) },
    ...reach.columns,
    { title: "Keeps", kind: "wide", cell: (j) => (j.enabled ? "every message" : "what senders ask for") },
    { title: "Entries", sort: "entries", kind: "number", cell: (j) => count(j.entries) },
    { title: "Size", sort: "bytes", kind: "number wide", cell: (j) => bytes(j.bytes) },
    { title: "Blobs", sort: "blob_bytes", kind: "number wide", cell: (j) => bytes(j.blob_bytes) },
    { title: "Spies", sort: "spies", kind: "number", cell: (j) => count(j.spies) },
    { title: "Largest lag", kind: "number", cell: (j) => (j.cursor_details ? count(Math.max(...j.cursor_details.map((c) => c.lag))) : muted("–")) },
  ];
  return [
    pageHead("Spy", ["Watch what a queue's consumers have consumed, without disturbing them. ", reach.note()],
      form(() => go(linkTo("spy", vhost, { name: queue.input.value })), { class: "joined" }, queue.node, h("button", { class: "button primary" }, "Follow"))),
    pagedList(page, {
      url: reach.all ? route`journals` : route`journals/${vhost}`, noun: "journals", columns, key: (j) => JSON.stringify([j.vhost, j.queue]), narrowedBy: reach.narrowedBy,
      none: () => empty("spy", "No journal has been used yet", howToJournal()),
    }).node,
  ];
}

/** @param {Page} page @param {string} queue */
function feed(page, queue) {
  const { vhost, params } = page;
  const controls = h("div", { class: "actions" }), list = h("div", { onpointermove: () => (aimedAt = Date.now()) });
  const tags = searchBox("Tags, such as 1, 7", params.get("tags") ?? "", afterTyping(page.signal, start));
  let paused = false, aimedAt = 0;
  const nextFeed = onlyLatest(page.signal);

  /** @param {View.Rights} rights @returns {import("../ui/table.js").Column<View.Message>[]} */
  const columns = (rights) => [
    { title: "Entry", kind: "tight wide", cell: (m) => muted(m.lookup_id) },
    { title: "Time", kind: "tight", cell: (m) => clock(m.consumed_at ?? 0) },
    { title: "Message", kind: "fill", cell: (m) => summary(m, () => inspect({ vhost, queue, message: m }, () => {})) },
    { title: "Tag", kind: "number", cell: (m) => (m.app_specific ? badge(m.app_specific, "warn") : muted("0")) },
    sizeColumn,
    { title: "Replay", kind: "tight wide", cell: (m) =>
      rights.any.write && iconButton("again", `Replay entry ${m.lookup_id}`, () => replay(vhost, queue, m.lookup_id ?? 0, rights), m.body_dropped) },
  ];

  /** @param {boolean} stale @param {() => unknown} toggle */
  const showControls = (stale, toggle) => render(controls,
    h("span", { class: paused || stale ? "pulse still" : "pulse" }, stale ? "Interrupted" : paused ? "Paused" : "Live"),
    button(paused ? "Resume" : "Pause", toggle, { icon: paused ? "play" : "pause" }));

  function none() {
    if (paused) return empty("spy", "No entry to show", "Resume to take in new ones.");
    return params.has("tags")
      ? empty("spy", "No entry has these tags yet", ["A sender sets the tag with the header ", code("x-app-specific"), "."])
      : empty("spy", "The journal is empty", howToJournal());
  }

  function start() {
    remember(page, { tags: tags.input.value.trim() });
    const journal = follow(route`journals/${vhost}/${queue}`, params.get("tags") ?? undefined);
    const older = () => ((paused = true), journal.widen(), region.reload());
    /** @type {{rights: View.Rights, at: number} | undefined} */
    let known;

    /** While it takes in nothing new, it still drops the rows that are gone. @param {AbortSignal} signal */
    async function load(signal) {
      if (!known || Date.now() > known.at + RIGHTS_MS) known = { rights: await rightsIn(vhost, { queues: [queue] }, signal), at: Date.now() };
      const still = paused || Date.now() < aimedAt + AIMING_MS || !!document.querySelector("dialog");
      return { rights: known.rights, entries: (await journal.load(signal, !still)).entries };
    }

    /** @param {{rights: View.Rights, entries: View.Message[]}} found @param {boolean} stale @returns {Child} */
    function view({ rights, entries }, stale) {
      showControls(stale, () => ((paused = !paused), region.redraw()));
      if (!entries.length) return none();
      return [table(columns(rights), entries, (m) => String(m.lookup_id)), journal.canWiden() && h("footer", { class: "pager" }, button("Show older entries", older, { kind: "small" }))];
    }

    const region = live(nextFeed(), load, view, { everyMs: FOLLOW_MS });
    replace(list, region.node);
  }

  start();
  return [
    pageHead(["Spy on ", named(queue)], "What its consumers have consumed, or what it holds if it is a stream, newest first.", linkButton("Open the queue", linkTo("queue", vhost, { name: queue }), "queue")),
    cursors(page, queue),
    h("section", { class: "card feed" }, h("div", { class: "toolbar" }, tags.node, controls), list),
  ];
}

/** @param {Page} page */
export function spyPage(page) {
  const queue = page.params.get("name");
  return queue ? feed(page, queue) : journals(page);
}
