import { queryText, route, send } from "../lib/api.js";
import { h, replace } from "../lib/dom.js";
import { visible } from "../lib/format.js";
import { attempt } from "../ui/dialog.js";
import { checkbox, field, form, select } from "../ui/form.js";
import { icon } from "../ui/icons.js";
import { button, card, figure, named, notice, pageHead } from "../ui/parts.js";
import { table } from "../ui/table.js";

const kinds = ["vhosts", "users", "permissions", "policies", "exchanges", "queues", "bindings"];

/** @param {string} vhost */
function scope(vhost) {
  const control = select("scope", [["all", "The whole broker"], ["vhost", `The virtual host ${visible(vhost)}`]]);
  return { control, url: () => (control.value === "all" ? route`definitions` : route`definitions/${vhost}`) };
}

/** @param {View.ImportReport} report */
function reportOf(report) {
  /** @type {(title: string, counts: Record<string, number> | null) => import("../ui/table.js").Column<string>} */
  const column = (title, counts) => ({ title, kind: "number", cell: (kind) => figure(counts?.[kind] ?? 0) });
  return [
    notice("good", report.dry_run ? "The file is sound. Nothing has changed yet." : "The definitions were imported."),
    report.skipped?.map((text) => notice("warn", "Left out: ", named(text))),
    report.warnings?.map((text) => notice("warn", named(text))),
    table([{ title: "Kind", cell: (kind) => kind }, column("New", report.created), column("Changed", report.updated), column("The same", report.unchanged)], kinds, (kind) => kind),
  ];
}

/** @param {string} vhost */
function exporter(vhost) {
  const { control, url } = scope(vhost);
  const link = h("a", { class: "button primary", href: url(), download: "cloakroom-definitions.json" }, icon("download"), "Download");
  control.addEventListener("change", () => (link.href = url()));
  return card("Export", null, h("div", { class: "padded fields" },
    field("From", control, "An export of the whole broker holds password hashes. No export holds messages."), h("div", { class: "actions" }, link)));
}

/** @param {string} vhost */
function importer(vhost) {
  const { control, url } = scope(vhost);
  const file = h("input", { type: "file", name: "file", accept: ".json,application/json", required: true });
  const skip = checkbox("skip", "Leave out what is unsupported", false, "Such as shovels, federation and streams.");
  const result = h("div", { role: "status", class: "fields" });
  /** @param {boolean} dry_run */
  const run = (dry_run) => attempt(result, async () => {
    replace(result, reportOf(await send("POST", url() + queryText({ dry_run, report: true, skip_unsupported: skip.box.checked }), file.files?.[0])));
  });
  const check = run(true);
  return card("Import", null, form(run(false), { class: "padded fields", onchange: () => replace(result) },
    field("A file from Cloakroom, or from RabbitMQ 3 or 4", file), field("Into", control), skip.node,
    h("div", { class: "actions" }, button("Check it", () => file.reportValidity() && check()), h("button", { class: "button primary" }, "Import")),
    result));
}

/** @param {Page} page */
export const definitionsPage = ({ vhost }) => [
  pageHead("Definitions", "Users, policies and topology as one file. An import happens whole or not at all."),
  h("div", { class: "split" }, importer(vhost), exporter(vhost)),
];
