// What virtual hosts and users use, against their limits.
import { get, holds, reasonOf, remove, route, send } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { bytes, count, rate } from "../lib/format.js";
import { go, linkTo } from "../lib/links.js";
import { live } from "../lib/live.js";
import { ask } from "../ui/dialog.js";
import { field, input } from "../ui/form.js";
import { pagedList } from "../ui/list.js";
import { badge, button, card, code, muted, named, pageHead, pairs } from "../ui/parts.js";
import { table } from "../ui/table.js";
import { uploadsCard } from "./uploads.js";

/** @typedef {[name: string, now: number | null, hint: string]} Setting */

const every = { everyMs: 5000 };
const actionsTitle = () => h("span", { class: "unseen" }, "Actions");

/** @param {View.Gauge} gauge @param {(n: number) => string} [format] */
function meter({ used, limit, near_limit }, format = count) {
  if (limit === null) return format(used);
  const share = limit ? used / limit : 1;
  return h("div", { class: "gauge" },
    h("span", {}, format(used), muted(` of ${format(limit)}`)), near_limit && badge(`${count(Math.floor(share * 100))}%`, used >= limit ? "bad" : "warn"),
    h("progress", { value: Math.min(share, 1), class: near_limit ? "bad" : undefined, "aria-label": "Share of the limit" }));
}

/** @param {string} label @param {string[]} names */
const listed = (label, names) => (names.length ? ` ${label}: ${names.join(", ")}.` : "");

/** Saves only what was changed, so it undoes no one else's change. @param {Child} title @param {Child} first @param {(name: string) => string} urlOf @param {Setting[]} settings @param {() => unknown} after */
function editLimits(title, first, urlOf, settings, after) {
  const rows = settings.map(([name, now, hint]) => ({ name, hint, before: String(now ?? ""), control: input({ name, value: String(now ?? ""), placeholder: "No limit" }) }));
  /** Each has a route of its own, so one can fail after others were saved. @type {Set<string>} */
  const saved = new Set();
  ask({
    title, verb: "Save", after, body: [first, rows.map(({ name, hint, control }) => field(name, control, hint))],
    async act(signal) {
      const changed = rows.filter((row) => row.control.value.trim() !== row.before);
      for (const [i, row] of changed.entries()) {
        const text = row.control.value.trim();
        const request = text ? send("PUT", urlOf(row.name), { value: /^-?\d+$/.test(text) ? Number(text) : text }, signal) : remove(urlOf(row.name), signal);
        await request.catch((error) => {
          if (saved.size) after();
          error.message = [reasonOf(error).replace(/\.?$/, "."), listed("Saved, and in effect", [...saved]), listed("Not tried", changed.slice(i + 1).map(({ name }) => name))].join("");
          throw error;
        });
        row.before = text;
        saved.add(row.name);
      }
      return "The limits were saved, and are in effect.";
    },
  });
}

/** @param {View.Usage} usage @param {() => unknown} after */
const editVHost = (usage, after) => editLimits(["Limits of ", named(usage.vhost)], null, (name) => route`vhost-limits/${usage.vhost}/${name}`, [
  ["max-bytes", usage.bytes.limit, "All that it stores, such as 10 GiB. Past it, publishes and uploads are refused."],
  ["max-publish-rate", usage.publish_rate.limit, "Messages a second. Faster publishers are slowed."],
  ["max-queues", usage.queues.limit, ""],
  ["max-connections", usage.connections.limit, ""],
], after);

/** @param {View.UserUsage | undefined} usage @param {() => unknown} after */
function editUser(usage, after) {
  const user = input({ name: "user", required: true, value: usage?.user });
  editLimits(usage ? ["Limits of ", named(usage.user)] : "Limit a user", !usage && field("User", user), (name) => route`user-limits/${user.value}/${name}`, [
    ["max-connections", usage?.connections.limit ?? null, "In all virtual hosts together."],
    ["max-channels", usage?.channels.limit ?? null, "On all their connections together."],
  ], after);
}

/** @param {Page} page @param {boolean} mayEdit */
function vhostList(page, mayEdit) {
  const reload = () => void list.reload();
  /** @type {import("../ui/table.js").Column<View.Usage>[]} */
  const columns = [
    { title: "Virtual host", sort: "vhost", cell: (u) => h("a", { href: linkTo("limits", u.vhost) }, named(u.vhost)) },
    { title: "Stored", sort: "bytes.used", cell: (u) => meter(u.bytes, bytes) },
    { title: "Publishes", sort: "publish_rate.used", kind: "wide", cell: (u) => meter(u.publish_rate, rate) },
    { title: "Queues", sort: "queues.used", kind: "wide", cell: (u) => meter(u.queues) },
    { title: "Connections", sort: "connections.used", kind: "wide", cell: (u) => meter(u.connections) },
    { title: actionsTitle(), kind: "tight", cell: (u) => mayEdit && button("Edit", () => editVHost(u, reload), { kind: "small" }) },
  ];
  const list = pagedList(page, { url: route`vhost-usage`, noun: "virtual hosts", columns, key: (u) => u.vhost, none: () => null });
  return list.node;
}

/** @param {Page} page @param {boolean} mayEdit */
function usersCard(page, mayEdit) {
  const reload = () => void region.reload();
  /** @param {View.UserUsage[]} users @returns {Child} */
  const view = (users) => (!users.length ? h("p", { class: "padded muted" }, mayEdit ? "No user has limits." : "You have no limits of your own.") : table([
    { title: "User", cell: (u) => named(u.user) },
    { title: "Connections", cell: (u) => meter(u.connections) },
    { title: "Channels", cell: (u) => meter(u.channels) },
    { title: actionsTitle(), kind: "tight", cell: (u) => mayEdit && button("Edit", () => editUser(u, reload), { kind: "small" }) },
  ], users, (u) => u.user));
  const region = live(page.signal, (signal) => get(route`user-usage`, {}, signal), view, every);
  return card("Users", mayEdit && button("Limit a user", () => editUser(undefined, reload), { icon: "plus", kind: "small" }), region.node);
}

/** @param {Page} page @param {boolean} mayEdit */
function operatorPoliciesCard({ vhost, signal }, mayEdit) {
  /** @param {View.Policy[]} policies @returns {Child} */
  const view = (policies) => (!policies.length ? h("p", { class: "padded muted" }, "None. One caps what the arguments and policies of queues allow.") : table([
    { title: "Name", cell: (p) => h("a", { href: linkTo("policy", vhost, { name: p.name, operator: true }) }, named(p.name)) },
    { title: "Pattern", cell: (p) => code(p.pattern) },
    { title: "Caps", kind: "wide", cell: (p) => pairs(p.definition) },
    { title: "Priority", kind: "number", cell: (p) => JSON.stringify(p.priority) },
  ], policies, (p) => p.name));
  const add = () => go(linkTo("policy", vhost, { operator: true }));
  return card(["Operator policies of ", named(vhost)], mayEdit && button("New operator policy", add, { icon: "plus", kind: "small" }),
    live(signal, (signal) => get(route`operator-policies/${vhost}`, {}, signal), view, every).node);
}

/** @param {Page} page */
export function limitsPage(page) {
  const mayEdit = holds(page.user, "administrator");
  return [
    pageHead("Limits", "What each virtual host and user uses, and may use."),
    vhostList(page, mayEdit), usersCard(page, mayEdit), operatorPoliciesCard(page, mayEdit), mayEdit && uploadsCard(page),
  ];
}
