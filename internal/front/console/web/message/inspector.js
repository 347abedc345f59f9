// The drawer that shows one message, and steps to the one that caused it or to those that it caused.
import { Refusal, get, reasonOf, rightsIn, route } from "../lib/api.js";
import { h, render, replace } from "../lib/dom.js";
import { saveFile, saveLarge } from "../lib/files.js";
import { bytes, count, valueText } from "../lib/format.js";
import { live, once } from "../lib/live.js";
import { onlyLatest, within } from "../lib/signals.js";
import { openDialog, toast } from "../ui/dialog.js";
import { icon } from "../ui/icons.js";
import { button, code, iconButton, muted, named, notice, objectLink } from "../ui/parts.js";
import { messageButtons, replay } from "./actions.js";
import { bodyBytes, bodyPreview } from "./body.js";
import { FILE_NAME, envelope, failures, header, headers } from "./envelope.js";
import { GLIMPSE_BYTES, messageBadges, placeOf, titleOf } from "./rows.js";
import { blindSpots, stepsOf, stepsTable } from "./steps.js";

const PREVIEW_BYTES = 16 << 10, MAX_RELATIVES = 20, PATIENCE_MS = 10_000;

/** @param {View.Sighting} sighting */
const urlOf = ({ vhost, queue, message: { lookup_id, ref = "" } }) =>
  lookup_id ? route`journals/${vhost}/${queue}/${lookup_id}` : route`queues/${vhost}/${queue}/messages/${ref}`;

/** @param {string} title @param {Child} body @param {Child} [aside] */
const part = (title, body, aside) => body && h("section", {}, h("header", {}, h("h3", {}, title), aside), body);

/** @param {unknown} error */
const downloadFailed = (error) => toast({ warning: ["The download failed: ", named(reasonOf(error))] });

/** The broker serves a blob only as an attachment. @param {string} vhost @param {string} claim @param {string} file @param {string} label @param {AbortSignal} signal */
function blobLink(vhost, claim, file, label, signal) {
  const href = route`blobs/${vhost}/${claim}`;
  const onclick = (/** @type {Event} */ event) => (event.preventDefault(), saveLarge(href, file, within(signal, PATIENCE_MS)).catch(downloadFailed));
  return h("a", { class: "button small", href, download: file, onclick }, icon("download"), label);
}

/** A sender chooses the name, so it gets no folder and nothing that hides. @param {View.Message} message */
function fileNameOf(message) {
  const given = header(message, FILE_NAME);
  if (typeof given === "string" && given) return given.replace(/[\p{C}/\\]/gu, "-").slice(-200);
  return `${(message.properties.message_id ?? "message").replace(/\W/g, "-").slice(0, 80)}.bin`;
}

/** @param {View.Sighting} sighting @param {AbortSignal} signal */
function download(sighting, signal) {
  const { claim, payload_bytes, body_dropped } = sighting.message;
  const file = fileNameOf(sighting.message), label = `Download ${bytes(payload_bytes)}`;
  if (claim) return blobLink(sighting.vhost, claim, file, label, signal);
  async function save() {
    const shown = bodyBytes(sighting.message);
    saveFile(shown.length === payload_bytes ? shown : bodyBytes(await get(urlOf(sighting), {}, within(signal, PATIENCE_MS))), file);
  }
  return payload_bytes > 0 && !body_dropped && button(label, () => save().catch(downloadFailed), { icon: "download", kind: "small" });
}

/** Returns undefined once the message has left its place. @param {View.Sighting} sighting @param {AbortSignal} signal @returns {Promise<View.Message | undefined>} */
const readAgain = (sighting, signal) =>
  get(urlOf(sighting), { truncate: 0 }, signal).catch((error) => (error instanceof Refusal && error.status === 404 ? undefined : Promise.reject(error)));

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

  /** @param {View.Sighting} sighting @param {View.Rights} rights */
  function actions({ vhost, queue, message }, rights) {
    const { lookup_id, state, body_dropped } = message;
    if (lookup_id) return rights.any.write && !body_dropped && button("Replay", () => replay(vhost, queue, lookup_id, rights), { icon: "again" });
    return state !== "unacked" && messageButtons(vhost, queue, [message], rights, "Delete", () => (dialog.close(), changed()));
  }

  /** Keeps the message's state, and what can be done to it, up to date. @param {View.Sighting} sighting @param {HTMLElement} place @param {AbortSignal} signal */
  function standing(sighting, place, signal) {
    const { vhost, queue } = sighting;
    return live(signal, (signal) => Promise.all([readAgain(sighting, signal), rightsIn(vhost, { queues: [queue] }, signal)]), ([message, rights]) => {
      render(place, message ? placeOf(message) : "No longer");
      if (!message) return notice("warn", "It has moved on, or been removed. This is how it was last seen.");
      const buttons = actions({ vhost, queue, message }, rights);
      return buttons && h("div", { class: "actions" }, buttons);
    }).node;
  }

  /** @param {View.Sighting[]} trail @param {HTMLElement} into @param {AbortSignal} signal @param {Query} query @param {string} none */
  function seek(trail, into, signal, query, none) {
    const { vhost } = trail[trail.length - 1];
    const open = (/** @type {View.Sighting} */ next) => show([...trail, next]);
    /** @param {View.Found} found */
    function view(found) {
      const steps = stepsOf(found), [first] = steps;
      if (!first) return [notice("warn", none, found.incomplete && " The search stopped at its limit."), blindSpots(found.unseen)];
      if (steps.length === 1 && "message" in first) queueMicrotask(() => open(first));
      return h("div", { class: "card" }, stepsTable(steps, vhost, open),
        found.next && h("footer", { class: "pager muted" }, `The first ${steps.length} of ${count(found.total)}. Find a message shows them all.`));
    }
    replace(into, live(signal, (signal) => get(route`find/${vhost}`, { ...query, limit: MAX_RELATIVES, truncate: GLIMPSE_BYTES }, signal), view, once).node);
  }

  /** @param {View.Sighting[]} trail The way here, which ends at the message to show. */
  async function show(trail) {
    const signal = nextStep(), nextSearch = onlyLatest(signal);
    const problem = h("div", { role: "alert" }), relatives = h("div"), place = h("span");
    let sighting = trail[trail.length - 1];
    try {
      sighting = { ...sighting, message: await get(urlOf(sighting), { truncate: PREVIEW_BYTES }, within(signal, PATIENCE_MS)) };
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
        h("div", {}, heading, h("p", {}, place, message.lookup_id ? " from " : " in ", objectLink(vhost, "queue", queue), " ", messageBadges(message))),
        iconButton("close", "Close", () => dialog.close())),
      standing(sighting, place, signal),
      h("div", { class: "actions" },
        cause !== undefined && button("Go to its cause", () => seek(trail, relatives, nextSearch(), { id: valueText(cause) },
          "The message that caused this one was not found in this virtual host."), { icon: "cause" }),
        id && button("What it caused", () => seek(trail, relatives, nextSearch(), { received_id: id },
          "No message was found that names this one in its header x-received-id."), { icon: "effect" })),
      problem, relatives,
      part("Failures", failures(message)),
      part("Body", [
        message.claim && h("p", { class: "claim" }, icon("claim"), h("span", {}, muted("In the blob store. Only its claim goes through the queue: "), code(message.claim))),
        bodyPreview(message),
      ], download(sighting, signal)),
      part("Attachments", message.attachments?.map((claim, i) =>
        h("p", { class: "claim" }, icon("claim"), code(claim), blobLink(vhost, claim, `attachment-${i + 1}.bin`, "Download", signal)))),
      part("Envelope", envelope(vhost, message)),
      part("Headers", headers(message))));
    heading.focus();
  }

  show([first]);
}
