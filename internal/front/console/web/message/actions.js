// What an operator can do to chosen messages.
import { get, queryText, route, send } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { count, plural, visible } from "../lib/format.js";
import { ask } from "../ui/dialog.js";
import { field, input, nameInput } from "../ui/form.js";
import { button, named, notice } from "../ui/parts.js";

/** @import { Outcome } from "../ui/dialog.js" */

/** @param {string} done @param {View.Count} answer @param {number} asked @returns {Outcome} */
function outcome(done, answer, asked) {
  const missed = asked - answer.count, did = `${done} ${plural(answer.count, "message")}.`;
  if (!answer.count) return { warning: "Nothing was done: what you chose is gone, or is out with a consumer." };
  return missed > 0 ? { warning: `${did} ${count(missed)} had moved on, or went out to a consumer.` } : did;
}

/** Fails if some did not fit, so that the dialog stays open to say so. @param {string} done @param {View.Resent} answer @param {string} rest @param {number} asked */
function resent(done, answer, rest, asked) {
  if (!answer.left) return outcome(done, answer, asked);
  throw new Error(`${done} ${plural(answer.count, "message")}. ${count(answer.left)} did not fit in ${answer.full?.map(visible).join(", ")}. ${rest}`);
}

/** @param {string} vhost @param {string} queue @param {string[]} refs @param {() => unknown} after */
const deleteMessages = (vhost, queue, refs, after) => ask({
  title: `Delete ${plural(refs.length, "message")}?`, verb: "Delete", danger: true, after,
  body: h("p", {}, "This takes ", refs.length === 1 ? "it" : "them", " out of ", named(queue), " for good. The log of discards keeps a line for each, without the body."),
  act: async (signal) => outcome("Deleted", await send("POST", route`queues/${vhost}/${queue}/messages/delete`, { refs }, signal), refs.length),
});

const STAYS = "What is left stays where it is: make room, and try again.";

/** @param {string} queue */
const startsAgain = (queue) => h("p", {}, "Each leaves ", named(queue), " and starts again, with a fresh count of attempts.");

/**
 * Sends messages back, or moves them to a queue that the user names if any has nowhere to go back to.
 * @param {string} vhost @param {string} queue @param {View.Message[]} messages @param {() => unknown} after
 */
function resend(vhost, queue, messages, after) {
  const back = messages.every((message) => message.redrive_to), refs = messages.map(({ ref = "" }) => ref);
  const origins = [...new Set(messages.map(({ redrive_to = "" }) => visible(redrive_to)))];
  const to = nameInput(vhost, () => ["queue"], { name: "to", required: !back });
  const [verb, done] = back ? ["Redrive", "Redrove"] : ["Move", "Moved"];
  let asked = refs.length;
  ask({
    title: `${verb} ${plural(refs.length, "message")}?`, verb,
    body: [startsAgain(queue), field("To the queue", to.node, back && `Leave it empty to send each back to where it came from: ${origins.join(", ")}.`)],
    async act(signal) {
      /** @type {View.Resent} */
      const answer = await send("POST", route`queues/${vhost}/${queue}/redrive`, { refs, to: to.input.value || undefined }, signal);
      const expected = asked;
      asked = answer.left; // for another try
      if (answer.count || !answer.left) after();
      return resent(done, answer, STAYS, expected);
    },
  });
}

/** Takes only the messages that it has counted. @param {string} vhost @param {string} queue @param {Query} filter @param {Node | undefined} about The filter in words. @param {() => unknown} after */
export function redriveAll(vhost, queue, filter, about, after) {
  const to = nameInput(vhost, () => ["queue"], { name: "to" });
  /** @type {View.Tally} */
  let shown;
  /** @param {View.Tally} tally */
  function view(tally) {
    shown = tally;
    const stranded = tally.count - tally.redrivable;
    to.input.required = stranded > 0;
    return [
      h("p", {}, h("strong", {}, plural(tally.count, "ready message")), about ? [" with ", about] : ", with no filter", ". Any that come later stay."),
      stranded > 0 && notice("warn", `${count(stranded)} cannot go back: no queue that you may write to sent them here. Name one queue for all, or choose the others in the list.`),
    ];
  }
  ask({
    title: about ? ["Redrive all with ", about.cloneNode(true), "?"] : "Redrive every ready message?", verb: "Redrive",
    stakes: { load: (signal) => get(route`queues/${vhost}/${queue}/messages/count`, filter, signal), view },
    body: [startsAgain(queue), field("To the queue", to.node, "Leave it empty to send each back to where it came from.")],
    async act(signal) {
      const { count: asked, through } = shown;
      /** @type {View.Resent} */
      const answer = await send("POST", route`queues/${vhost}/${queue}/redrive` + queryText({ ...filter, through }), { all: true, to: to.input.value || undefined }, signal);
      after();
      return resent("Redrove", answer, STAYS, asked);
    },
  });
}

/** @param {string} vhost @param {string} queue @param {string[]} refs @param {() => unknown} after */
function reschedule(vhost, queue, refs, after) {
  const due = input({ type: "datetime-local", name: "due", step: 1 });
  ask({
    title: `Reschedule ${plural(refs.length, "message")}?`, verb: "Reschedule", after,
    body: [h("p", {}, "Each stays in ", named(queue), " and keeps its id and its count of attempts."), field("Due at", due, "In your time zone. Leave it empty for now.")],
    async act(signal) {
      if (due.validity.badInput) throw new Error("Give a whole date and time, or none.");
      const due_at = due.value ? new Date(due.value).getTime() : Date.now();
      return outcome("Rescheduled", await send("POST", route`queues/${vhost}/${queue}/reschedule`, { refs, due_at }, signal), refs.length);
    },
  });
}

/**
 * The buttons for messages that wait in a queue, as far as the user may use them.
 * @param {string} vhost @param {string} queue @param {View.Message[]} messages @param {View.Rights} rights In that queue.
 * @param {string} deleteLabel @param {() => unknown} after
 */
export function messageButtons(vhost, queue, messages, rights, deleteLabel, after) {
  const refs = messages.map(({ ref = "" }) => ref);
  return [
    rights.any.write && button(messages.every((message) => message.redrive_to) ? "Redrive" : "Move", () => resend(vhost, queue, messages, after), { icon: "again" }),
    rights.queues[0].write && messages[0].state === "deferred" && button("Reschedule", () => reschedule(vhost, queue, refs, after), { icon: "pause" }),
    button(deleteLabel, () => deleteMessages(vhost, queue, refs, after), { icon: "discard" }),
  ];
}

/** @param {string} vhost @param {string} queue @param {number} lookupID @param {View.Rights} rights In that queue. */
export function replay(vhost, queue, lookupID, rights) {
  const own = rights.queues[0].write;
  const to = nameInput(vhost, () => ["queue"], { name: "to", required: !own });
  ask({
    title: `Replay entry ${lookupID}?`, verb: "Replay",
    body: [
      h("p", {}, "A copy goes into the queue, and its consumer handles it again. The entry stays in the journal."),
      field("To the queue", to.node, own ? ["Leave it empty for ", named(queue), "."] : ["You may not write to ", named(queue), " itself."]),
    ],
    act: async (signal) => resent("Replayed",
      await send("POST", route`journals/${vhost}/${queue}/replay`, { lookup_ids: [lookupID], to: to.input.value || undefined }, signal), "Make room, and replay again.", 1),
  });
}
