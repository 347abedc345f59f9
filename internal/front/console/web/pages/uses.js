// What sends to a queue or an exchange with no binding: as its alternate, with its dead letters, or on a schedule.
import { exchangeID, get, route } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { count } from "../lib/format.js";
import { linkTo } from "../lib/links.js";
import { live } from "../lib/live.js";
import { card, muted, named, notice, objectLink } from "../ui/parts.js";

const IN_A_QUESTION = 10, ON_A_PAGE = 200;
const how = { "alternate": " has it as its alternate", "dead-letter": " sends its dead letters to it", "destination": " publishes to it" };

/** @param {string} vhost @param {View.Kind} kind @param {string} name @param {AbortSignal} signal @returns {Promise<View.Paged<View.Use>>} */
export const readUses = (vhost, kind, name, signal, most = IN_A_QUESTION) =>
  get(route`${kind + "s"}/${vhost}/${exchangeID(name)}/uses`, { page: 1, page_size: most }, signal);

/** @param {string} vhost @param {View.Paged<View.Use>} uses */
const list = (vhost, { items, total_count }) => h("ul", { class: "changes" },
  items.map(({ kind, name, as, policy }) => h("li", {}, `The ${kind} `,
    kind === "schedule" ? h("a", { href: linkTo("schedules", vhost, { q: name }) }, named(name)) : objectLink(vhost, kind, name),
    how[as], policy && muted(", by the policy ", named(policy)))),
  total_count > items.length && h("li", {}, muted(`and ${count(total_count - items.length)} more`)));

/** For the question before a deletion. @param {string} vhost @param {View.Paged<View.Use>} uses */
export const usesWarning = (vhost, uses) => uses.total_count > 0 && [notice("warn", "It is in use. What these send to it would be lost from then on:"), list(vhost, uses)];

/** Shows nothing while there are none. @param {Page} page @param {View.Kind} kind @param {string} name */
export const usesCard = ({ vhost, signal }, kind, name) =>
  live(signal, (signal) => readUses(vhost, kind, name, signal, ON_A_PAGE),
    (uses) => uses.total_count > 0 && card("With no binding", null, h("div", { class: "padded" }, list(vhost, uses))), { everyMs: 5000 }).node;
