import { call, inquire, queryText, route, send } from "../lib/api.js";
import { h, replace } from "../lib/dom.js";
import { readChosen, saveFile } from "../lib/files.js";
import { count, plural, visible } from "../lib/format.js";
import { beforeChange } from "../lib/health.js";
import { ask, attempt } from "../ui/dialog.js";
import { checkbox, field, form, select } from "../ui/form.js";
import { icon } from "../ui/icons.js";
import { lossNotice, sizeOfLoss } from "../ui/losses.js";
import { button, card, figure, muted, named, notice, pageHead } from "../ui/parts.js";
import { table } from "../ui/table.js";

const kinds = ["vhosts", "users", "permissions", "topic_permissions", "policies", "exchanges", "queues", "bindings", "schedules", "parameters"];
/** A longer list of what is new starts folded. */
const MAX_UNFOLDED = 20;

/** @param {string} vhost */
function scope(vhost) {
  const control = select("scope", [["all", "The whole broker"], ["vhost", `The virtual host ${visible(vhost)}`]]);
  return { control, url: () => (control.value === "all" ? route`definitions` : route`definitions/${vhost}`) };
}

/** @param {View.ImportChange[]} changes */
const changeList = (changes) => h("ul", { class: "changes" }, changes.map(({ kind, vhost, name, details }) =>
  h("li", {}, muted(kind, " "), h("strong", {}, named(name)), vhost && [muted(" in "), named(vhost)], details && [": ", named(details.join("; "))])));

/** All that an import does to what exists. @param {View.ImportReport} report */
function consequences({ cautions, losses, changes }) {
  const changed = changes.filter((change) => !change.created);
  return [cautions.map((text) => notice("bad", named(text))), lossNotice(losses), changed.length > 0 && h("div", {}, h("h3", {}, "Changed"), changeList(changed))];
}

/** @param {View.ImportReport} report */
function reportOf(report) {
  /** @type {(title: string, counts: Record<string, number> | null) => import("../ui/table.js").Column<string>} */
  const column = (title, counts) => ({ title, kind: "number", cell: (kind) => figure(counts?.[kind] ?? 0) });
  const created = report.changes.filter((change) => change.created);
  const verdict = report.dry_run ? "The file is sound. Nothing has changed yet."
    : report.changes.length ? "The definitions were imported." : "Nothing was changed: the broker has all this already.";
  return [
    notice(report.dry_run && (report.cautions.length || report.losses.affected) ? "warn" : "good", verdict),
    consequences(report.dry_run ? report : { ...report, cautions: [], losses: { ...report.losses, affected: 0 } }),
    report.skipped?.map((text) => notice("warn", "Left out: ", named(text))),
    report.warnings?.map((text) => notice("warn", named(text))),
    created.length > 0 && h("details", { open: created.length <= MAX_UNFOLDED }, h("summary", {}, `New: ${count(created.length)}`), changeList(created)),
    table([{ title: "Kind", cell: (kind) => kind.replace("_", " ") }, column("New", report.created), column("Changed", report.updated), column("The same", report.unchanged)], kinds, (kind) => kind),
  ];
}

/** @param {Page} page */
function exporter({ vhost, signal }) {
  const { control, url } = scope(vhost);
  const problem = h("div", { role: "alert" });
  const download = attempt(problem, async () => saveFile((await call("GET", url(), { signal })).text, "cloakroom-definitions.json"));
  return card("Export", null, form(download, { class: "padded fields" },
    field("From", control, "An export of the whole broker holds password hashes. No export holds messages."),
    problem,
    h("div", { class: "actions" }, h("button", { class: "button primary" }, icon("download"), "Download"))));
}

/** @param {Page} page */
function importer({ vhost, signal, drafts }) {
  const { control, url } = scope(vhost);
  const file = h("input", { type: "file", name: "file", accept: ".json,application/json", required: true });
  const skip = checkbox("skip", "Leave out what is unsupported", false, "Such as the exchange types of RabbitMQ's plugins.");
  const result = h("div", { role: "status", class: "fields" });
  /** @param {boolean} dry_run */
  const target = (dry_run) => url() + queryText({ dry_run, report: true, skip_unsupported: skip.box.checked });
  /** @type {(content: Blob, signal: AbortSignal) => Promise<View.ImportReport>} */
  const examine = (content, signal) => inquire(target(true), content, signal);
  const check = attempt(result, async () => replace(result, reportOf(await examine(await readChosen(file), signal))));

  /** @param {Blob} content @param {AbortSignal} signal */
  async function carryOut(content, signal) {
    /** @type {View.ImportReport} */
    const report = await send("POST", target(false), content, signal);
    if (report.ends_login) drafts.farewell = "The definitions were imported. They changed your own password or tags, which has ended your session.";
    replace(result, reportOf(report));
    return `Imported, with ${plural(report.changes.length, "change")}.`;
  }

  /** Only a file that adds, and does no more, goes in without a question. */
  const run = attempt(result, async () => {
    const content = await readChosen(file);
    await beforeChange(signal);
    const plan = await examine(content, signal);
    const size = (/** @type {View.ImportReport} */ report) => report.changes.filter((change) => !change.created).length + report.cautions.length + sizeOfLoss(report.losses);
    if (!size(plan)) return carryOut(content, signal);
    ask({
      title: "Import, and change what exists?", verb: "Import anyway", danger: true,
      stakes: { load: (signal) => examine(content, signal), view: consequences, size }, act: (signal) => carryOut(content, signal),
    });
  });

  return card("Import", null, form(run, { class: "padded fields", onchange: () => replace(result) },
    field("A file from Cloakroom, or from RabbitMQ 3 or 4", file), field("Into", control), skip.node,
    h("div", { class: "actions" }, button("Check it", () => file.reportValidity() && check()), h("button", { class: "button primary" }, "Import")),
    result));
}

/** @param {Page} page */
export const definitionsPage = (page) => [
  pageHead("Definitions", "Users, policies and topology as one file. An import happens whole or not at all."),
  h("div", { class: "split" }, importer(page), exporter(page)),
];
