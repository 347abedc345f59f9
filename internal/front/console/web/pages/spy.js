import { route } from "../lib/api.js";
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
import { pagedList } from "../ui/list.js";
import { badge, button, code, empty, iconButton, linkButton, muted, named, pageHead } from "../ui/parts.js";
import { table } from "../ui/table.js";
import { cursors } from "./cursors.js";

const FOLLOW_MS = 500;
/** The rows hold still for this long after the pointer has moved over them, or they could not be clicked. */
const AIMING_MS = 1200;
const howToJournal = () => ["A consumed message is journalled if its queue has the argument or policy ", code("journal"), ", or its sender set the header ", code("x-journal"), "."];

/** @param {Page} page */
function journals(page) {
  const { vhost } = page;
  const queue = nameInput(vhost, () => ["queue"], { name: "queue", required: true, placeholder: "Any queue's name", "aria-label": "Queue to spy on" });
  /** @type {import("../ui/table.js").Column<View.Journal>[]} */
  const columns = [
    { title: "Journal of", cell: (j) => h("a", { href: linkTo("spy", vhost, { name: j.queue }) }, named(j.queue)) },
    { title: "Keeps", kind: "wide", cell: (j) => (j.enabled ? "every message" : "what senders ask for") },
    { title: "Entries", sort: "entries", kind: "number", cell: (j) => count(j.entries) },
    { title: "Size", sort: "bytes", kind: "number wide", cell: (j) => bytes(j.bytes) },
    { title: "Blobs", sort: "blob_bytes", kind: "number wide", cell: (j) => bytes(j.blob_bytes) },
    { title: "Spies", sort: "spies", kind: "number", cell: (j) => count(j.spies) },
    { title: "Largest lag", kind: "number", cell: (j) => (j.cursor_details ? count(Math.max(...j.cursor_details.map((c) => c.lag))) : muted("–")) },
  ];
  return [
    pageHead("Spy", "Watch what a queue's consumers have consumed, without disturbing them.",
      form(() => go(linkTo("spy", vhost, { name: queue.input.value })), { class: "joined" }, queue.node, h("button", { class: "button primary" }, "Follow"))),
    pagedList(page, { url: route`journals/${vhost}`, noun: "journals", columns, key: (j) => j.queue, none: () => empty("spy", "No journal has been used yet", howToJournal()) }).node,
  ];
}

/** @param {Page} page @param {string} queue */
function feed(page, queue) {
  const { vhost, params } = page;
  const controls = h("div", { class: "actions" }), list = h("div", { onpointermove: () => (aimedAt = Date.now()) });
  const tags = searchBox("Tags, such as 1, 7", params.get("tags") ?? "", afterTyping(page.signal, start));
  let paused = false, aimedAt = 0;
  const nextFeed = onlyLatest(page.signal);

  /** @type {import("../ui/table.js").Column<View.Message>[]} */
  const columns = [
    { title: "Entry", kind: "tight wide", cell: (m) => muted(m.lookup_id) },
    { title: "Consumed", kind: "tight", cell: (m) => clock(m.consumed_at ?? 0) },
    { title: "Message", kind: "fill", cell: (m) => summary(m, () => inspect({ vhost, queue, message: m }, () => {})) },
    { title: "Tag", kind: "number", cell: (m) => (m.app_specific ? badge(m.app_specific, "warn") : muted("0")) },
    sizeColumn,
    { title: "Replay", kind: "tight wide", cell: (m) => iconButton("again", `Replay entry ${m.lookup_id}`, () => replay(vhost, queue, m.lookup_id ?? 0), m.body_dropped) },
  ];

  /** @param {boolean} pause */
  function setPaused(pause) {
    paused = pause;
    render(controls, h("span", { class: paused ? "pulse still" : "pulse" }, paused ? "Paused" : "Live"),
      button(paused ? "Resume" : "Pause", () => setPaused(!paused), { icon: paused ? "play" : "pause" }));
  }

  function start() {
    remember(page, { tags: tags.input.value.trim() });
    const journal = follow(route`journals/${vhost}/${queue}`, params.get("tags") ?? undefined);
    const older = () => (setPaused(true), journal.widen(), region.reload());
    /** @param {{entries: View.Message[]}} found @returns {Child} */
    const view = ({ entries }) => (entries.length
      ? [table(columns, entries, (m) => String(m.lookup_id)), journal.canWiden() && h("footer", { class: "pager" }, button("Show older entries", older, { kind: "small" }))]
      : empty("spy", params.has("tags") ? "No entry has these tags yet" : "Waiting for the first entry",
        params.has("tags") ? ["A sender sets the tag with the header ", code("x-app-specific"), "."] : howToJournal()));
    const region = live(nextFeed(), (signal) => journal.load(signal, !paused), view,
      { everyMs: FOLLOW_MS, paused: () => paused || Date.now() < aimedAt + AIMING_MS || !!document.querySelector("dialog") });
    replace(list, region.node);
  }

  setPaused(false);
  start();
  return [
    pageHead(["Spy on ", named(queue)], "What its consumers have consumed, newest first.", linkButton("Open the queue", linkTo("queue", vhost, { name: queue }), "queue")),
    cursors(page, queue),
    h("section", { class: "card feed" }, h("div", { class: "toolbar" }, tags.node, controls), list),
  ];
}

/** @param {Page} page */
export function spyPage(page) {
  const queue = page.params.get("name");
  return queue ? feed(page, queue) : journals(page);
}
