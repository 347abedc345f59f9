// The form for one policy, beside a preview of what it would do.
import { Refusal, holds, inquire, maySetPolicies, parseJSON, reasonOf, route } from "../lib/api.js";
import { h, replace } from "../lib/dom.js";
import { changeVersion, merge, readStored } from "../lib/edits.js";
import { beforeChange } from "../lib/health.js";
import { go, linkTo } from "../lib/links.js";
import { live } from "../lib/live.js";
import { afterTyping, onlyLatest } from "../lib/signals.js";
import { ask, attempt, confirm, toast } from "../ui/dialog.js";
import { rowsOf, tableEditor } from "../ui/editor.js";
import { field, fieldRow, form, input, select } from "../ui/form.js";
import { lossNotice, sizeOfLoss } from "../ui/losses.js";
import { button, card, code, empty, facts, named, notice, pageHead, pairs } from "../ui/parts.js";
import { operatorKeys, policyKeys } from "../ui/presets.js";
import { matchesOf } from "./matches.js";

/** @typedef {import("../lib/edits.js").Stored<View.Policy>} Stored */
/** @typedef {{fields: Record<string, string>, rows: import("../ui/editor.js").Row[]}} Typed What the form holds. */
/** @typedef {Typed & {base: Stored}} Draft */

/** @type {[string, string][]} */
const targets = [["all", "Queues and exchanges"], ["queues", "Queues"], ["exchanges", "Exchanges"], ["classic_queues", "Classic queues"], ["quorum_queues", "Quorum queues"], ["streams", "Streams"]];

/** The same form serves for operator policies. @param {Page} page */
const isOperators = ({ params }) => !!params.get("operator");

/** @param {Page} page @param {string} name */
const routeOf = (page, name) => route`${isOperators(page) ? "operator-policies" : "policies"}/${page.vhost}/${name}`;

/** @param {View.Policy} [policy] @returns {Typed} */
const typedOf = (policy) => ({
  fields: { name: policy?.name ?? "", pattern: policy?.pattern ?? "", target: policy?.["apply-to"] ?? "all", priority: JSON.stringify(policy?.priority ?? 0) },
  rows: rowsOf(policy?.definition ?? {}),
});

/** Carries the user's changes over to a version that someone else has saved. @param {Draft} draft @param {Stored} theirs @returns {Draft} */
function rebased(draft, theirs) {
  if (!theirs.value) return { ...draft, base: theirs };
  const before = typedOf(draft.base.value), other = typedOf(theirs.value);
  const byName = (/** @type {Typed} */ { rows }) => Object.fromEntries(rows.map((row) => [row[0], row]));
  return { base: theirs, fields: merge(before.fields, draft.fields, other.fields), rows: Object.values(merge(byName(before), byName(draft), byName(other))) };
}

/** @param {View.Policy} policy */
const described = (policy) => facts([
  ["Pattern", code(policy.pattern)], ["Applies to", policy["apply-to"]], ["Priority", JSON.stringify(policy.priority)], ["Definition", pairs(policy.definition)],
]);

/** @param {Stored} theirs */
const conflict = ({ value }) => (value
  ? [notice("warn", "Nothing was saved: someone else has changed this policy, to what follows. The form now has their version with your changes. Check it, and save again."), described(value)]
  : notice("warn", "Nothing was saved: someone else has deleted this policy. Save again to create it anew."));

/** @param {Page} page @param {Draft} draft @param {Child} note @param {(draft: Draft, note: Child) => unknown} restart */
function editor(page, { base, fields, rows }, note, restart) {
  const { vhost, signal, drafts } = page, isNew = !page.params.get("name");
  const name = input({ name: "name", value: fields.name, required: true, readonly: !isNew });
  const pattern = input({ name: "pattern", value: fields.pattern, class: "mono", required: true });
  const target = select("apply-to", targets.some(([value]) => value === fields.target) ? targets : [[fields.target, fields.target], ...targets], fields.target);
  const priority = input({ name: "priority", type: "number", value: fields.priority, required: true });
  const definition = tableEditor("Definitions", isOperators(page) ? operatorKeys : policyKeys, rows);
  const problem = h("div", { role: "alert", class: "fields" }, note);
  const url = () => routeOf(page, name.value || "(new)");
  /** @returns {Draft} */
  const draft = () => ({ base, fields: { name: name.value, pattern: pattern.value, target: target.value, priority: priority.value }, rows: definition.rows() });
  const scope = () => ({ pattern: pattern.value, "apply-to": target.value, priority: parseJSON(priority.value.replace(/^(-?)0+(?=\d)/, "$1") || "0") });
  const done = () => ((drafts.policy = undefined), go(linkTo(isOperators(page) ? "limits" : "policies", vhost)));

  /** @type {(table: () => View.Table, signal: AbortSignal) => Promise<View.PolicyPreview>} */
  const preview = async (table, signal) => inquire(`${url()}/preview`, { ...scope(), definition: table() }, signal);

  /** A definition that is half typed is no reason to hide the matches. @param {AbortSignal} signal @returns {Promise<View.PolicyPreview | string>} */
  async function look(signal) {
    if (!pattern.value) return "";
    try {
      return await preview(definition.value, signal).catch(async (error) => ({ ...(await preview(() => ({}), signal)), warnings: [reasonOf(error)] }));
    } catch (error) {
      if (error instanceof Refusal && error.status === 400) return error.message;
      throw error;
    }
  }

  const matches = live(signal, look, (found) => (typeof found !== "string" ? matchesOf(vhost, found)
    : found ? notice("warn", named(found)) : empty("search", "No pattern yet", "Type one to see what it matches.")), { everyMs: 5000 });
  const lookSoon = afterTyping(signal, matches.reload);

  /** Starts again from their version, if someone else has saved one. @param {AbortSignal} signal */
  async function refuseConflict(signal) {
    const theirs = await readStored(url(), signal);
    if (theirs.version === base.version) return;
    if (isNew) throw new Error("That name is taken.");
    restart(rebased(draft(), theirs), conflict(theirs));
    throw new Error("Nothing was changed: someone else has changed this policy meanwhile. The form says how.");
  }

  /** @param {string} method @param {object | undefined} body @param {AbortSignal} signal */
  async function store(method, body, signal) {
    if (await changeVersion(method, url(), base.version, body, signal)) return;
    await refuseConflict(signal);
    throw new Error("Nothing was changed: someone else was changing this policy. Try again.");
  }

  const save = attempt(problem, async () => {
    const table = definition.value(), policy = { ...scope(), definition: table };
    const act = (/** @type {AbortSignal} */ signal) => store("PUT", policy, signal).then(() => "The policy was saved, and is in effect.");
    const load = async (/** @type {AbortSignal} */ signal) => (await preview(() => table, signal)).losses;
    await beforeChange(signal);
    await refuseConflict(signal);
    if ((await load(signal)).affected) {
      const view = (/** @type {View.Losses} */ losses) => lossNotice(losses, vhost) || h("p", {}, "By now it would discard nothing.");
      return ask({ title: ["Save ", named(name.value), "?"], verb: "Save anyway", danger: true, stakes: { load, view, size: sizeOfLoss }, act, after: done });
    }
    toast(await act(signal));
    done();
  });

  const remove = () => confirm("Delete", named(name.value), {
    load: (signal) => /** @type {Promise<View.Losses>} */ (inquire(`${url()}/preview-delete`, {}, signal)),
    view: (losses) => [h("p", {}, "What it matches falls back on the next policy, or on its own arguments."), lossNotice(losses, vhost)],
    size: sizeOfLoss,
  }, (signal) => store("DELETE", undefined, signal), done);

  return h("div", { class: "split" },
    form(save, { class: "card padded fields", oninput: () => ((drafts.policy = draft()), lookSoon()) },
      field("Name", name),
      field("Pattern", pattern, ["A regular expression, such as ", code("^orders\\."), ", found anywhere in a name unless anchored. For every name, write ", code(".*")]),
      fieldRow(field("Apply to", target), field("Priority", priority, "Only the highest that matches applies.")),
      definition.node,
      problem,
      h("div", { class: "actions" }, h("button", { class: "button primary" }, "Save"), button("Cancel", done), base.value && button("Delete", remove))),
    card("What it matches", null, h("div", { class: "matches" }, matches.node)));
}

/** @param {Page} page */
export function policyPage(page) {
  const { drafts } = page, name = page.params.get("name"), operator = isOperators(page);
  const holder = h("div"), nextForm = onlyLatest(page.signal);
  /** The version from which the form in view started. @type {string | undefined} */
  let editing;

  /** The form has state of its own, so it stands outside the region. @param {Draft} draft @param {Child} [note] */
  function open(draft, note) {
    editing = draft.base.version;
    replace(holder, editor({ ...page, signal: nextForm() }, draft, note, (next, why) => {
      drafts.policy = next;
      open(next, why);
      region.reload();
    }));
  }

  /** @param {[Stored, boolean]} found */
  function view([stored, allowed]) {
    if (!allowed || (name && !stored.value && !drafts.policy)) {
      editing = undefined;
      nextForm();
      replace(holder);
      if (stored.value) return card(`Only ${operator ? "an administrator" : "a policymaker of this virtual host"} may change it`, null, h("div", { class: "padded" }, described(stored.value)));
      return name ? empty("warning", "This does not exist", "No policy here has that name.") : empty("warning", "You may not set policies here", operator ? "That takes the tag administrator." : "That takes the tag policymaker, and a permission in this virtual host.");
    }
    // A form in which nothing has been typed follows what others save.
    if (editing === undefined || (editing !== stored.version && !drafts.policy)) open(drafts.policy ?? { base: stored, ...typedOf(stored.value) });
    return editing !== stored.version && notice("warn", `Someone else has ${stored.value ? "changed" : "deleted"} this policy since you began. Save will show how, before it stores anything.`);
  }

  /** @type {(signal: AbortSignal) => Promise<Stored>} */
  const read = async (signal) => (name ? readStored(routeOf(page, name), signal) : { version: "" });
  const region = live(page.signal, (signal) => Promise.all([read(signal), operator ? holds(page.user, "administrator") : maySetPolicies(page, signal)]), view);
  return [name ? pageHead(named(name), operator ? "Operator policy" : "Policy") : pageHead(operator ? "New operator policy" : "New policy", "The preview follows as you type."), region.node, holder];
}
