import { reasonOf } from "../lib/api.js";
import { h, replace } from "../lib/dom.js";
import { form, newID } from "./form.js";
import { icon } from "./icons.js";
import { button, notice } from "./parts.js";

const TOAST_MS = 5000;

/** Says what was done. As a popover it lies above any dialog. @param {...Child} text */
export function toast(...text) {
  document.querySelector(".toast")?.remove();
  const node = h("div", { class: "toast", role: "status", popover: "manual" });
  document.body.append(node);
  node.showPopover();
  replace(node, icon("check"), h("span", {}, text)); // a screen reader announces only a change
  setTimeout(() => node.remove(), TOAST_MS);
}

/** Opens a modal dialog, which leaves the document when it closes. @param {import("../lib/dom.js").Props} props @param {...Child} content */
export function openDialog(props, ...content) {
  const dialog = h("dialog", props, content);
  dialog.addEventListener("close", () => dialog.remove());
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

export const closeDialogs = () => document.querySelectorAll("dialog").forEach((dialog) => dialog.close());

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
    await action().catch((error) => replace(problem, notice("bad", reasonOf(error))));
    problem.closest("form")?.removeAttribute("aria-busy");
    running = false;
  };
}

/**
 * Asks before it acts. The dialog stays open, with what was typed, if the action fails.
 * @param {object} question
 * @param {Child} question.title
 * @param {Child} question.body
 * @param {string} question.verb
 * @param {boolean} [question.danger] The focus then starts on Cancel.
 * @param {(closed: AbortSignal) => Promise<Child>} question.act Returns what to tell the user.
 * @param {() => unknown} [question.after]
 */
export function ask({ title, body, verb, danger, act, after }) {
  const problem = h("div", { role: "alert" });
  const heading = h("h2", { id: newID() }, title);
  const closed = new AbortController();
  const submit = attempt(problem, async () => {
    const result = await act(closed.signal);
    dialog.close();
    after?.();
    toast(result);
  });
  const dialog = openDialog({ class: "question", "aria-labelledby": heading.id }, form(submit, {},
    heading,
    h("div", { class: "fields" }, body),
    problem,
    h("div", { class: "actions" }, button("Cancel", () => dialog.close()), h("button", { class: `button ${danger ? "danger" : "primary"}` }, verb))));
  dialog.addEventListener("close", () => closed.abort());
}

/**
 * Asks before something is destroyed.
 * @param {string} verb @param {Child} what @param {Child} consequence @param {() => Promise<unknown>} act @param {() => unknown} after
 */
export const confirm = (verb, what, consequence, act, after) => ask({
  title: [verb, " ", what, "?"], body: h("p", {}, consequence), verb, danger: true, after,
  act: () => act().then(() => `${verb.replace(/e?$/, "ed")}.`),
});
