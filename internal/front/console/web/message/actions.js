// What an operator can do to chosen messages.
import { queryText, route, send } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { count, plural, visible } from "../lib/format.js";
import { ask } from "../ui/dialog.js";
import { field, input, nameInput } from "../ui/form.js";
import { named } from "../ui/parts.js";

/** @param {string} done @param {View.Count} answer @param {number} [asked] */
function outcome(done, answer, asked = 0) {
  const missed = asked - answer.count;
  return `${done} ${plural(answer.count, "message")}.` + (missed > 0 ? ` ${count(missed)} had moved on, or went out to a consumer.` : "");
}

/** Fails if some did not fit, so that the dialog stays open to say so. @param {string} done @param {View.Resent} answer @param {string} rest @param {number} [asked] */
function resent(done, answer, rest, asked) {
  if (!answer.left) return outcome(done, answer, asked);
  throw new Error(`${outcome(done, answer)} ${count(answer.left)} did not fit in ${visible(answer.full?.join(", ") ?? "")}. ${rest}`);
}

/** @param {string} vhost @param {string} queue @param {string[]} refs @param {() => unknown} after */
export const deleteMessages = (vhost, queue, refs, after) => ask({
  title: `Delete ${plural(refs.length, "message")}?`, verb: "Delete", danger: true, after,
  body: h("p", {}, "This takes ", refs.length === 1 ? "it" : "them", " out of ", named(queue), " for good. The log of discards keeps a line for each, without the body."),
  act: async () => outcome("Deleted", await send("POST", route`queues/${vhost}/${queue}/messages/delete`, { refs }), refs.length),
});

/** @param {string} vhost @param {string} queue @param {string[] | Query} chosen Refs, or a query for all that it selects. @param {() => unknown} after */
export function redrive(vhost, queue, chosen, after) {
  const refs = Array.isArray(chosen) ? chosen : undefined;
  const url = route`queues/${vhost}/${queue}/redrive` + (Array.isArray(chosen) ? "" : queryText(chosen));
  const filters = Object.entries(refs ? {} : chosen).flatMap(([name, value]) => (name === "state" ? [] : [`${name} ${value}`]));
  let asked = refs?.length;
  const to = nameInput(vhost, () => ["queue"], { name: "to", placeholder: "Where each came from" });
  ask({
    title: refs ? `Redrive ${plural(refs.length, "message")}?` : filters.length ? ["Redrive all with ", named(filters.join(", ")), "?"] : "Redrive every ready message?",
    verb: "Redrive",
    body: [h("p", {}, "Each leaves ", named(queue), " and starts again, with a fresh count of attempts."), field("To the queue", to.node)],
    async act() {
      /** @type {View.Resent} */
      const answer = await send("POST", url, { refs, all: !refs, to: to.input.value || undefined });
      const expected = asked;
      asked &&= answer.left; // for another try
      if (answer.count || !answer.left) after();
      return resent("Redrove", answer, "What is left stays where it is: make room, and redrive again.", expected);
    },
  });
}

/** @param {string} vhost @param {string} queue @param {string[]} refs @param {() => unknown} after */
export function reschedule(vhost, queue, refs, after) {
  const due = input({ type: "datetime-local", name: "due", step: 1 });
  ask({
    title: `Reschedule ${plural(refs.length, "message")}?`, verb: "Reschedule", after,
    body: [h("p", {}, "Each stays in ", named(queue), " and keeps its id and its count of attempts."), field("Due at", due, "In your time zone. Leave it empty for now.")],
    async act() {
      if (due.validity.badInput) throw new Error("Give a whole date and time, or none.");
      const due_at = due.value ? new Date(due.value).getTime() : Date.now();
      return outcome("Rescheduled", await send("POST", route`queues/${vhost}/${queue}/reschedule`, { refs, due_at }), refs.length);
    },
  });
}

/** @param {string} vhost @param {string} queue @param {number} lookupID */
export function replay(vhost, queue, lookupID) {
  const to = nameInput(vhost, () => ["queue"], { name: "to", placeholder: queue });
  ask({
    title: `Replay entry ${lookupID}?`, verb: "Replay",
    body: [h("p", {}, "A copy goes into the queue, and its consumer handles it again. The entry stays in the journal."), field("To the queue", to.node)],
    act: async () => resent("Replayed",
      await send("POST", route`journals/${vhost}/${queue}/replay`, { lookup_ids: [lookupID], to: to.input.value || undefined }), "Make room, and replay again."),
  });
}
