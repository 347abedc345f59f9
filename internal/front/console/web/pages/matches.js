// The preview beside a policy's form.
import { h } from "../lib/dom.js";
import { count, plural } from "../lib/format.js";
import { lossNotice } from "../ui/losses.js";
import { badge, empty, muted, named, notice, objectLink, pairs } from "../ui/parts.js";
import { table } from "../ui/table.js";

/** @param {View.PolicyMatch} match */
function effect({ applies, rival, replaces, overrides }) {
  if (!applies) return badge(["loses to ", named(rival ?? "")], "warn");
  return [rival ? badge([replaces ? "replaces " : "wins over ", named(rival)], "info") : badge("applies", "good"), overrides && h("div", {}, muted("Its own argument wins: "), pairs(overrides))];
}

/** The counts are of all matches, also those that the table leaves out. @param {View.PolicyPreview} preview */
const totals = ({ queues, exchanges, replaces, loses_to, overridden }) => h("div", { class: "padded" },
  h("strong", {}, `${plural(queues, "queue")} and ${plural(exchanges, "exchange")}`),
  Object.entries(replaces).map(([name, n]) => h("p", {}, "It replaces ", named(name), ` on ${count(n)} of them. None of that policy's keys stay there.`)),
  Object.entries(loses_to).map(([name, n]) => h("p", {}, "It loses to ", named(name), ` on ${count(n)} of them.`)),
  overridden > 0 && h("p", {}, `An argument overrides it on ${count(overridden)} of them.`));

/** @param {string} vhost @param {View.PolicyPreview} preview */
export function matchesOf(vhost, preview) {
  const { queues, exchanges, matches, warnings, losses } = preview;
  const notes = [warnings.map((warning) => notice("warn", named(warning))), lossNotice(losses, vhost)];
  if (!matches.length) return [notes, empty("search", "Nothing matches", "The policy would still apply to what is created later.")];
  const left = queues + exchanges - matches.length;
  return [notes, totals(preview), table([
    { title: "Name", cell: (m) => [objectLink(vhost, m.kind, m.name), " ", muted(m.kind)] },
    { title: "Effect", cell: effect },
  ], matches, (m) => m.kind + m.name), left > 0 && h("footer", { class: "pager muted" }, `and ${count(left)} more`)];
}
