// The form for one policy, beside a preview of what its pattern matches.
import { create, get, parseJSON, reasonOf, route, send } from "../lib/api.js";
import { h, render } from "../lib/dom.js";
import { count, plural } from "../lib/format.js";
import { go, linkTo } from "../lib/links.js";
import { live, once } from "../lib/live.js";
import { afterTyping, onlyLatest } from "../lib/signals.js";
import { attempt, confirm, toast } from "../ui/dialog.js";
import { tableEditor } from "../ui/editor.js";
import { field, fieldRow, form, input, select } from "../ui/form.js";
import { badge, button, card, empty, muted, named, notice, objectLink, pageHead } from "../ui/parts.js";
import { policyKeys } from "../ui/presets.js";
import { table } from "../ui/table.js";

/** @type {[string, string][]} */
const targets = [["all", "Queues and exchanges"], ["queues", "Queues"], ["exchanges", "Exchanges"], ["classic_queues", "Classic queues"], ["quorum_queues", "Quorum queues"]];

/** @param {string} vhost @param {View.PolicyPreview} preview */
function matchesOf(vhost, { queues, exchanges, matches, warnings }) {
  const notes = warnings?.map((warning) => notice("warn", named(warning)));
  if (!matches?.length) return [notes, empty("search", "Nothing matches", "The policy would still apply to what is created later.")];
  const left = queues + exchanges - matches.length;
  return [notes, h("p", { class: "padded" }, h("strong", {}, `${plural(queues, "queue")} and ${plural(exchanges, "exchange")}`)), table([
    { title: "Name", cell: (m) => [objectLink(vhost, m.kind, m.name), " ", muted(m.kind)] },
    { title: "Effect", cell: (m) => (!m.applies ? badge(["loses to ", named(m.rival ?? "")], "warn") : m.rival ? badge(["replaces ", named(m.rival)], "info") : badge("applies", "good")) },
  ], matches, (m) => m.kind + m.name), left > 0 && h("footer", { class: "pager muted" }, `and ${count(left)} more`)];
}

/** @param {Page} page @param {View.Policy} [old] */
function editor({ vhost, signal }, old) {
  const name = input({ name: "name", value: old?.name, required: true, readonly: !!old });
  const pattern = input({ name: "pattern", value: old?.pattern, class: "mono", placeholder: "^orders\\." });
  const target = select("apply-to", old && !targets.some(([value]) => value === old["apply-to"]) ? [[old["apply-to"], old["apply-to"]], ...targets] : targets, old?.["apply-to"]);
  const priority = input({ name: "priority", type: "number", value: JSON.stringify(old?.priority ?? 0), required: true });
  const definition = tableEditor("Definitions", policyKeys, old?.definition);
  const problem = h("div", { role: "alert" }), preview = h("div", { class: "matches live", "aria-busy": true });
  const url = () => route`policies/${vhost}/${old?.name ?? (name.value || "new")}`;
  const scope = () => ({ pattern: pattern.value, "apply-to": target.value, priority: parseJSON(priority.value.replace(/^(-?)0+(?=\d)/, "$1") || "0") });
  const done = () => go(linkTo("policies", vhost));
  const nextPreview = onlyLatest(signal);

  async function showPreview() {
    const mine = nextPreview();
    /** @type {(draft: () => View.Table) => Promise<View.PolicyPreview>} */
    const ask = async (draft) => send("POST", `${url()}/preview`, { ...scope(), definition: draft() }, mine);
    try {
      // A definition that is half typed is no reason to hide the matches.
      const answer = await ask(definition.value).catch(async (error) => ({ ...(await ask(() => ({}))), warnings: [reasonOf(error)] }));
      if (!mine.aborted) render(preview, matchesOf(vhost, answer));
    } catch (error) {
      if (!mine.aborted) render(preview, notice("warn", named(reasonOf(error))));
    }
    preview.removeAttribute("aria-busy");
  }

  const save = attempt(problem, async () => {
    const policy = { ...scope(), definition: definition.value() };
    await (old ? send("PUT", url(), policy) : create(url(), policy));
    done();
    toast("The policy was saved, and is in effect.");
  });
  const remove = () => confirm("Delete", named(name.value), "What it matches falls back on the next policy, or on its own arguments.", () => send("DELETE", url()), done);

  showPreview();
  return h("div", { class: "split" },
    form(save, { class: "card padded fields", oninput: afterTyping(signal, showPreview) },
      field("Name", name),
      field("Pattern", pattern, "A regular expression, found anywhere in a name unless anchored. Lookahead works."),
      fieldRow(field("Apply to", target), field("Priority", priority, "Only the highest that matches applies.")),
      definition.node,
      problem,
      h("div", { class: "actions" }, h("button", { class: "button primary" }, "Save"), button("Cancel", done), old && button("Delete", remove))),
    card("What it matches", null, preview));
}

/** @param {Page} page */
export function policyPage(page) {
  const name = page.params.get("name");
  if (!name) return [pageHead("New policy", "The preview follows as you type."), editor(page)];
  const holder = h("div");
  /** The form has state of its own, so it stands outside the region. @param {View.Policy} policy */
  const view = (policy) => void holder.replaceChildren(editor(page, policy));
  return [pageHead(named(name), "Policy"), live(page.signal, (signal) => get(route`policies/${page.vhost}/${name}`, {}, signal), view, once).node, holder];
}
