// The drawer that shows one message, and steps to the one that caused it or to those that it caused.
import { get, reasonOf, route } from "../lib/api.js";
import { h, replace } from "../lib/dom.js";
import { bytes, valueText } from "../lib/format.js";
import { live, once } from "../lib/live.js";
import { onlyLatest } from "../lib/signals.js";
import { openDialog } from "../ui/dialog.js";
import { icon } from "../ui/icons.js";
import { button, code, iconButton, muted, named, notice, objectLink } from "../ui/parts.js";
import { deleteMessages, redrive, replay, reschedule } from "./actions.js";
import { bodyBytes, bodyPreview } from "./body.js";
import { envelope, failures, header, headers } from "./envelope.js";
import { GLIMPSE_BYTES, messageBadges, placeOf, sightingsOf, sightingsTable, titleOf } from "./rows.js";

const PREVIEW_BYTES = 16 << 10, MAX_RELATIVES = 20;

/** @param {View.Sighting} sighting */
const urlOf = ({ vhost, queue, message: { lookup_id, ref = "" } }) =>
  lookup_id ? route`journals/${vhost}/${queue}/${lookup_id}` : route`queues/${vhost}/${queue}/messages/${ref}`;

/** @param {string} title @param {Child} body @param {Child} [aside] */
const part = (title, body, aside) => body && h("section", {}, h("header", {}, h("h3", {}, title), aside), body);

/** The broker serves a blob only as an attachment. @param {string} vhost @param {string} claim @param {string} file @param {string} label */
const blobLink = (vhost, claim, file, label) => h("a", { class: "button small", href: route`blobs/${vhost}/${claim}`, download: file }, icon("download"), label);

/** @param {View.Sighting} sighting @param {HTMLElement} problem */
function download(sighting, problem) {
  const { claim, payload_bytes, properties } = sighting.message;
  const file = `${(properties.message_id ?? "message").replace(/\W/g, "-").slice(0, 80)}.bin`;
  const label = `Download ${bytes(payload_bytes)}`;
  if (claim) return blobLink(sighting.vhost, claim, file, label);
  async function save() {
    const shown = bodyBytes(sighting.message);
    const body = shown.length === payload_bytes ? shown : bodyBytes(await get(urlOf(sighting)));
    // An object URL has this origin, so it must never get the sender's content type.
    const href = URL.createObjectURL(new Blob([body], { type: "application/octet-stream" }));
    h("a", { href, download: file }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  }
  return payload_bytes > 0 && button(label, () => save().catch((error) => replace(problem, notice("bad", reasonOf(error)))), { icon: "download", kind: "small" });
}

/** @param {View.Sighting} first With as much of its body as a list had. @param {() => unknown} changed */
export function inspect(first, changed) {
  let pressedOutside = false; // a selection of text that ends outside is a click there too
  const dialog = openDialog({
    class: "drawer", "aria-label": "Message",
    onpointerdown: (event) => void (pressedOutside = event.target === dialog),
    onclick: (event) => void (pressedOutside && event.target === dialog && dialog.close()),
  });
  const nextStep = onlyLatest();
  dialog.addEventListener("close", nextStep);

  /** @param {View.Sighting} sighting */
  function actions({ vhost, queue, message: { lookup_id, ref = "", state, body_dropped } }) {
    if (lookup_id) return button("Replay", () => replay(vhost, queue, lookup_id), { icon: "again", disabled: body_dropped });
    const after = () => (dialog.close(), changed());
    return state !== "unacked" && [
      button("Redrive", () => redrive(vhost, queue, [ref], after), { icon: "again" }),
      state === "deferred" && button("Reschedule", () => reschedule(vhost, queue, [ref], after), { icon: "pause" }),
      button("Delete", () => deleteMessages(vhost, queue, [ref], after), { icon: "discard" }),
    ];
  }

  /** @param {View.Sighting[]} trail @param {HTMLElement} into @param {Query} query @param {string} none */
  function seek(trail, into, query, none) {
    const open = (/** @type {View.Sighting} */ next) => show([...trail, next]);
    /** @param {View.Found} found */
    function view(found) {
      const all = sightingsOf(found);
      if (all.length === 1) queueMicrotask(() => open(all[0]));
      const discard = found.discards?.[0];
      return all.length ? h("div", { class: "card" }, sightingsTable(all, open))
        : notice("warn", discard ? ["It was discarded at ", named(discard.name), `: ${discard.reason}.`] : none, found.truncated && " The search stopped at its limit.");
    }
    const url = route`find/${trail[trail.length - 1].vhost}`;
    replace(into, live(nextStep(), (signal) => get(url, { ...query, limit: MAX_RELATIVES, truncate: GLIMPSE_BYTES }, signal), view, once).node);
  }

  /** @param {View.Sighting[]} trail The way here, which ends at the message to show. */
  async function show(trail) {
    const signal = nextStep();
    const problem = h("div", { role: "alert" }), relatives = h("div");
    let sighting = trail[trail.length - 1];
    try {
      sighting = { ...sighting, message: await get(urlOf(sighting), { truncate: PREVIEW_BYTES }, signal) };
    } catch (error) {
      replace(problem, notice("warn", "This is the message as the list last saw it: ", named(reasonOf(error))));
    }
    if (signal.aborted) return;
    const { vhost, queue, message } = sighting;
    const cause = header(message, "x-received-id"), id = message.properties.message_id;
    const heading = h("h2", { tabindex: -1 }, named(titleOf(message)));
    replace(dialog, h("article", {},
      h("header", {},
        trail.length > 1 && iconButton("back", "Back to the message before", () => show(trail.slice(0, -1))),
        h("div", {}, heading, h("p", {}, placeOf(message), message.lookup_id ? " from " : " in ", objectLink(vhost, "queue", queue), " ", messageBadges(message))),
        iconButton("close", "Close", () => dialog.close())),
      h("div", { class: "actions" },
        actions(sighting),
        cause !== undefined && button("Go to its cause", () => seek(trail, relatives, { id: valueText(cause) },
          "The message that caused this one is in no queue or journal. A journal on its queue would have kept it."), { icon: "cause" }),
        id && button("What it caused", () => seek(trail, relatives, { received_id: id }, "No message in a queue or a journal names this one as its cause."), { icon: "effect" })),
      problem, relatives,
      part("Failures", failures(message)),
      part("Body", [
        message.claim && h("p", { class: "claim" }, icon("claim"), h("span", {}, muted("In the blob store. Only its claim goes through the queue: "), code(message.claim))),
        bodyPreview(message),
      ], download(sighting, problem)),
      part("Attachments", message.attachments?.map((claim, i) =>
        h("p", { class: "claim" }, icon("claim"), code(claim), blobLink(vhost, claim, `attachment-${i + 1}.bin`, "Download")))),
      part("Envelope", envelope(vhost, message)),
      part("Headers", headers(message))));
    heading.focus();
  }

  show([first]);
}
