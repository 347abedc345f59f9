import { Unanswered, reasonOf } from "../lib/api.js";
import { h, replace } from "../lib/dom.js";
import { beforeChange } from "../lib/health.js";
import { live } from "../lib/live.js";
import { form, newID } from "./form.js";
import { icon } from "./icons.js";
import { button, notice } from "./parts.js";

const TOAST_MS = 5000, WARNING_MS = 15_000, SLOW_MS = 6000;
/** What is at stake may grow by this factor between the last look and the click. On a busy queue it always grows a little. */
const TOLERATED_GROWTH = 1.1;

/** What an action did. A warning is for one that did less than was asked. @typedef {string | {warning: Child}} Outcome */

/** Says what was done. As a popover it lies above any dialog. @param {Outcome} outcome */
export function toast(outcome) {
  const plain = typeof outcome === "string";
  document.querySelector(".toast")?.remove();
  const node = h("div", { class: plain ? "toast" : "toast warn", role: plain ? "status" : "alert", popover: "manual" });
  document.body.append(node);
  node.showPopover();
  replace(node, icon(plain ? "check" : "warning"), h("span", {}, plain ? outcome : outcome.warning)); // a screen reader announces only a change
  setTimeout(() => node.remove(), plain ? TOAST_MS : WARNING_MS);
}

/** @param {HTMLDialogElement} dialog */
export function reopen(dialog) {
  document.body.append(dialog);
  dialog.showModal();
}

/** Opens a modal dialog, which leaves the document when it closes. @param {import("../lib/dom.js").Props} props @param {...Child} content */
export function openDialog(props, ...content) {
  const dialog = h("dialog", props, content);
  dialog.addEventListener("close", () => dialog.open || dialog.remove());
  reopen(dialog);
  return dialog;
}

/** Returns the one in which something was typed and not sent, if any. */
export function closeDialogs() {
  const open = [...document.querySelectorAll("dialog")].filter((dialog) => dialog.open);
  open.forEach((dialog) => dialog.close());
  return open.find((dialog) => dialog.matches(".draft:not(:has(form[aria-busy]))"));
}

/**
 * Runs a form's action, one at a time, and shows in `problem` why it failed.
 * @param {HTMLElement} problem @param {() => Promise<unknown>} action
 */
export function attempt(problem, action) {
  let running = false;
  return async () => {
    if (running) return;
    running = true;
    replace(problem);
    problem.closest("form")?.setAttribute("aria-busy", "true");
    const waiting = notice("info", "Still waiting for the broker.");
    const slow = setTimeout(() => problem.append(waiting), SLOW_MS);
    await action().catch((error) => replace(problem, notice(error instanceof Unanswered ? "warn" : "bad", reasonOf(error))));
    clearTimeout(slow);
    waiting.remove();
    problem.closest("form")?.removeAttribute("aria-busy");
    running = false;
  };
}

/**
 * What an action would hit. It is read when the question opens, and kept fresh while that is open.
 * @template T
 * @typedef {object} Stakes
 * @property {(signal: AbortSignal) => Promise<T>} load
 * @property {(stakes: T) => Child} view
 * @property {(stakes: T) => number} [size] Has them read once more at the click, which does nothing if they have grown.
 */

/** @template T @param {Stakes<T>} stakes @param {AbortSignal} closed */
function watchStakes({ load, view, size }, closed) {
  /** @type {{value: T} | undefined} */
  let shown;
  const region = live(closed, load, (value) => ((shown = { value }), h("div", { class: "fields" }, view(value))));
  /** @param {AbortSignal} signal */
  async function check(signal) {
    const seen = shown;
    if (!seen) throw new Error("Nothing was done, since what it would hit is not known yet.");
    if (!size || size(await load(signal)) <= TOLERATED_GROWTH * size(seen.value)) return;
    region.reload();
    throw new Error("Nothing was done: more is at stake now than was shown. Read it again, and confirm once more.");
  }
  return { node: region.node, check };
}

/**
 * Asks before it acts. The dialog stays open, with what was typed, if the action fails.
 * @template T
 * @param {object} question
 * @param {Child} question.title
 * @param {Child} [question.body]
 * @param {Stakes<T>} [question.stakes]
 * @param {string} question.verb
 * @param {boolean} [question.danger] The focus then starts on Cancel.
 * @param {(cancelled: AbortSignal) => Promise<Outcome>} question.act
 * @param {() => unknown} [question.after]
 */
export function ask({ title, body, stakes, verb, danger, act, after }) {
  const problem = h("div", { role: "alert" });
  const heading = h("h2", { id: newID() }, title);
  let closed = new AbortController();
  const watched = stakes && watchStakes(stakes, closed.signal);
  const submit = attempt(problem, async () => {
    const { signal } = closed;
    try {
      await beforeChange(signal);
      await watched?.check(signal);
      const outcome = await act(signal);
      dialog.close();
      if (!signal.aborted) after?.(); // the user may be on another page by now
      toast(outcome);
    } catch (error) {
      if (!signal.aborted) throw error;
      toast(error instanceof Unanswered ? { warning: "It was too late to cancel: the request had been sent, and may have taken effect." } : "Cancelled. Nothing was changed.");
    }
  });
  const cancel = button("Cancel", () => dialog.close(), { kind: "cancel" });
  const dialog = openDialog({ class: "question", "aria-labelledby": heading.id, oninput: () => stakes || dialog.classList.add("draft") }, form(submit, {},
    heading,
    h("div", { class: "fields" }, watched?.node, body),
    problem,
    h("div", { class: "actions" }, cancel, h("button", { class: `button ${danger ? "danger" : "primary"}` }, verb))));
  if (danger) cancel.focus();
  dialog.addEventListener("close", () => {
    closed.abort();
    closed = new AbortController(); // a draft can be opened again
  });
}

/**
 * Asks before something is destroyed.
 * @template T
 * @param {string} verb @param {Child} what @param {Child[] | string | Stakes<T>} consequence
 * @param {(cancelled: AbortSignal) => Promise<Outcome | void>} act @param {() => unknown} after
 */
export const confirm = (verb, what, consequence, act, after) => ask({
  title: [verb, " ", what, "?"], verb, danger: true, after,
  ...(typeof consequence === "string" || Array.isArray(consequence) ? { body: h("p", {}, consequence) } : { stakes: consequence }),
  act: async (cancelled) => (await act(cancelled)) ?? `${verb.replace(/e?$/, "ed")}.`,
});
