// The overview's list of what is wrong, each with a link to where it can be looked into.
import { get, route } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { compact, count } from "../lib/format.js";
import { linkTo } from "../lib/links.js";
import { live } from "../lib/live.js";
import { icon } from "../ui/icons.js";
import { badge, button, card, muted, named, notice } from "../ui/parts.js";

/** @import { Tone } from "../ui/parts.js" */

const FEW = 6, MANY = 200;

/** @type {Record<string, [label: string, tone: Tone]>} */
const kinds = {
  "alarm": ["Publishers blocked", "bad"],
  "node-down": ["Node down", "bad"],
  "unroutable": ["Unroutable", "bad"],
  "parked": ["Error queue", "bad"],
  "cursor-overtaken": ["Entries missed", "bad"],
  "schedule-stopped": ["Schedule stopped", "bad"],
  "link-down": ["Link down", "bad"],
  "link-refused": ["Link refused", "bad"],
  "link-paused": ["Link paused", "warn"],
  "missing-upstream": ["Missing upstream", "warn"],
  "near-limit": ["Near a limit", "warn"],
  "paused": ["Paused", "warn"],
  "held": ["Held too long", "warn"],
  "redelivered": ["Redelivered", "warn"],
  "loop": ["Loop", "warn"],
  "missing-alternate": ["Missing alternate", "warn"],
  "dead-end": ["Dead end", "warn"],
  "no-queue": ["Dead end", "warn"],
  "missing-dead-letter-exchange": ["Dead letters lost", "warn"],
  "dead-letter-dead-end": ["Dead letters lost", "warn"],
  "undecided-policy": ["Policy undecided", "warn"],
};

/** @param {string} problem */
export const problemLabel = (problem) => kinds[problem]?.[0] ?? problem;

/** @param {View.Problem} problem @param {string} fallback The virtual host for a problem that has none. @returns {[label: string, link: string] | undefined} */
function lead({ problem, kind, name, vhost }, fallback) {
  vhost ??= fallback;
  if (problem === "alarm") return ["Connections", linkTo("connections", vhost, { all: true })];
  if (kind === "node") return undefined;
  if (kind === "link") return ["Links", linkTo("links", vhost)];
  if (problem === "near-limit") return ["Limits", linkTo("limits", vhost)];
  if (kind === "schedule") return ["Schedules", linkTo("schedules", vhost, { q: name })];
  if (problem === "paused") return ["Open", linkTo("queue", vhost, { name })];
  if (problem === "unroutable") return ["See them", linkTo("discards", vhost, { exchange: name })];
  if (problem === "cursor-overtaken") return ["Cursors", linkTo("spy", vhost, { name })];
  if (["parked", "held", "redelivered"].includes(problem)) return ["Browse", linkTo("queue", vhost, { name, tab: problem === "held" ? "unacked" : undefined })];
  return ["On the map", linkTo("map", vhost, { [kind]: name })];
}

/** @param {Page} page */
export function attention(page) {
  let limit = FEW;

  /** @param {View.Problem} problem */
  function row(problem) {
    const next = lead(problem, page.vhost);
    return h("li", { "data-key": `${problem.problem} ${problem.vhost} ${problem.name} ${problem.limit}` },
      h("span", {}, badge([problemLabel(problem.problem), !!problem.count && ` · ${compact(problem.count)}`], kinds[problem.problem]?.[1] ?? "warn")),
      h("span", {}, named(problem.text), !!problem.vhost && problem.vhost !== page.vhost && muted(" · in ", named(problem.vhost))),
      next && h("a", { href: next[1] }, next[0], icon("next")));
  }

  /** @param {View.Paged<View.Problem>} found @param {boolean} stale */
  function view({ items, total_count }, stale) {
    if (!items.length && stale) return notice("warn", "Whether anything needs attention now is not known.");
    if (!items.length) return notice("good", "Nothing needs attention: no unroutable or parked messages, no blocked publishers, and no holes in the topology.");
    const resize = () => ((limit = limit === FEW ? MANY : FEW), region.reload());
    return card(["Needs attention ", badge(count(total_count), "bad")],
      total_count > FEW && button(limit === FEW ? "Show more" : "Show fewer", resize, { kind: "small" }),
      h("ul", { class: "problems" }, items.map(row)));
  }

  const region = live(page.signal, (signal) => get(route`attention`, { page: 1, page_size: limit }, signal), view, { everyMs: 4000 });
  return region.node;
}
