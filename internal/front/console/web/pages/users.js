import { get, reasonOf, remove, route } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { changeVersion, create, merge, readStored } from "../lib/edits.js";
import { visible } from "../lib/format.js";
import { within } from "../lib/signals.js";
import { ask, confirm, toast } from "../ui/dialog.js";
import { checkbox, field, fieldRow, input, select } from "../ui/form.js";
import { pagedList } from "../ui/list.js";
import { badge, button, code, iconButton, muted, named, pageHead } from "../ui/parts.js";
import { topicPermissions } from "./topics.js";
import { vhostsCard } from "./vhosts.js";

const knownTags = {
  management: "May use the console, in their own virtual hosts.",
  policymaker: "May also set policies there.",
  monitoring: "Sees every virtual host, connection and node.",
  administrator: "Manages users, permissions and definitions.",
};

/** @typedef {import("../lib/edits.js").Stored<View.Whoami>} StoredUser */
/** @typedef {import("../lib/edits.js").Stored<View.Permission>} StoredPermission */

const PATIENCE_MS = 5000;
const CHECK_AGAIN = "The form now has their version with your changes. Check it, and save again.";
const accesses = /** @type {const} */ (["configure", "write", "read"]);

/** @param {string[]} tags */
const asFields = (tags) => Object.fromEntries(tags.map((tag) => [tag, true]));

/** A form starts from what is stored now, and not from a row that may be seconds old. @template T @param {string} url @param {(stored: import("../lib/edits.js").Stored<T>) => unknown} open */
const openFresh = (url, open) => readStored(url, within(new AbortController().signal, PATIENCE_MS)).then(
  (stored) => (stored.value ? open(stored) : toast({ warning: "Someone else has just deleted it." })),
  (error) => toast({ warning: `It could not be read. ${reasonOf(error)}` }));

/** @param {StoredUser} base @param {() => unknown} after */
function editUser(base, after) {
  const user = base.value;
  const name = input({ name: "name", required: true });
  const password = input({ name: "password", type: "password", autocomplete: "new-password", required: !user });
  const boxes = Object.entries(knownTags).map(([tag, hint]) => checkbox(tag, tag, user?.tags.includes(tag), hint));
  const tags = () => [...boxes.flatMap(({ box }) => (box.checked ? [box.name] : [])), ...(base.value?.tags.filter((tag) => !Object.hasOwn(knownTags, tag)) ?? [])];

  /** @param {string} url @param {AbortSignal} signal */
  async function save(url, signal) {
    if (await changeVersion("PATCH", url, base.version, { password: password.value || undefined, tags: tags() }, signal)) return "The user was saved.";
    /** @type {StoredUser} */
    const theirs = await readStored(url, signal);
    if (!theirs.value) throw new Error("Nothing was saved: someone else has deleted this user.");
    const before = base.value?.tags ?? [], now = theirs.value.tags, merged = merge(asFields(before), asFields(tags()), asFields(now));
    for (const { box } of boxes) box.checked = !!merged[box.name];
    base = theirs;
    const what = String(before) === String(now) ? "password" : `tags to: ${now.map(visible).join(", ") || "none"}`;
    throw new Error(`Nothing was saved: someone else has changed this user's ${what}. ${CHECK_AGAIN}`);
  }

  ask({
    title: user ? ["Edit ", named(user.name)] : "New user", verb: user ? "Save" : "Create", after,
    body: [
      !user && field("Name", name),
      field("Password", password, user && "Leave it empty to keep it. A new one ends this user's console sessions."),
      h("fieldset", { class: "fields" }, h("legend", {}, "Tags"), boxes.map(({ node }) => node)),
    ],
    act: (signal) => (user ? save(route`users/${user.name}`, signal)
      : create(route`users/${name.value}`, { password: password.value, tags: tags() }, signal).then(() => "The user was created. Now grant them a virtual host.")),
  });
}

/** @param {View.Permission | undefined} permission */
const patternsOf = (permission) => Object.fromEntries(accesses.map((access) => [access, permission?.[access] ?? ".*"]));

/** @param {string} user @param {string[]} vhosts Those to choose from. @param {StoredPermission} base @param {() => unknown} after */
function grant(user, vhosts, base, after) {
  const vhost = select("vhost", vhosts.map((name) => [name, visible(name)]));
  const inputs = accesses.map((name) => input({ name, class: "mono", value: patternsOf(base.value)[name] }));
  ask({
    title: ["Permission for ", named(user)], verb: "Grant", after,
    body: [
      field("Virtual host", vhost),
      fieldRow(field("Configure", inputs[0]), field("Write", inputs[1]), field("Read", inputs[2])),
      h("small", { class: "muted" }, "Each is a pattern of names. An empty one allows nothing. The journal of orders is named orders;journal."),
    ],
    async act(signal) {
      const url = route`permissions/${vhost.value}/${user}`, mine = Object.fromEntries(inputs.map(({ name, value }) => [name, value]));
      if (await changeVersion("PUT", url, base.value?.vhost === vhost.value ? base.version : "", mine, signal)) return "The permission was granted.";
      const before = patternsOf(base.value);
      base = await readStored(url, signal);
      if (!base.value) throw new Error("Nothing was saved: someone else has revoked this permission. Grant it again only if you mean to.");
      const theirs = patternsOf(base.value), merged = merge(before, mine, theirs);
      for (const control of inputs) control.value = merged[control.name];
      throw new Error(`Nothing was saved: someone else has set this permission to ${accesses.map((access) => `${access} ${visible(theirs[access]) || "nothing"}`).join(", ")}. ${CHECK_AGAIN}`);
    },
  });
}

/** @param {Page} page */
export function usersPage(page) {
  /** @type {View.Permission[]} */
  let permissions = [];
  /** @type {View.TopicPermission[]} */
  let topics = [];
  /** @type {View.Named[]} */
  let vhosts = [];
  const reload = () => list.reload();

  /** @param {View.Permission} p */
  const revoke = (p) => confirm("Revoke", "this permission", ["The connections of ", named(p.user), " to ", named(p.vhost), " end at once, and any schedules that they have set there stop."],
    (signal) => remove(route`permissions/${p.vhost}/${p.user}`, signal), reload);

  /** @param {View.Whoami} user */
  const askToDelete = ({ name }) => confirm("Delete", named(name), name === page.user.name && !page.user.by_token ? "This is you. You will be logged out, and cannot log in again." : "Their connections and console sessions end at once, and any schedules that they have set stop.",
    (signal) => remove(route`users/${name}`, signal), reload);

  /** @param {View.Whoami} user */
  const edit = ({ name }) => openFresh(route`users/${name}`, (/** @type {StoredUser} */ stored) => editUser(stored, reload));

  /** @param {View.Permission} p */
  const editPermission = ({ vhost, user }) => openFresh(route`permissions/${vhost}/${user}`, (/** @type {StoredPermission} */ stored) => grant(user, [vhost], stored, reload));

  /** @param {View.Whoami} user */
  function access({ name }) {
    const own = permissions.filter((p) => p.user === name);
    const open = vhosts.map((vhost) => vhost.name).filter((vhost) => !own.some((p) => p.vhost === vhost));
    return [
      own.map((p) => h("div", { class: "permission", "data-key": p.vhost },
        h("button", { type: "button", title: "Edit this permission", onclick: () => editPermission(p) }, h("strong", {}, named(p.vhost)),
          accesses.map((kind) => h("span", {}, muted(kind, " "), p[kind] ? code(p[kind]) : "nothing"))),
        iconButton("close", `Revoke ${visible(p.vhost)}`, () => revoke(p)))),
      open.length > 0 && button("Grant", () => grant(name, open, { version: "" }, reload), { icon: "plus", kind: "small" }),
      topicPermissions(name, topics.filter((p) => p.user === name), own.map((p) => p.vhost), reload),
    ];
  }

  /** @type {import("../ui/table.js").Column<View.Whoami>[]} */
  const columns = [
    { title: "Name", sort: "name", cell: (user) => [h("strong", {}, named(user.name)), h("div", {}, user.tags.map((tag) => badge(named(tag), tag === "administrator" ? "info" : "")))] },
    { title: "Permissions", cell: access },
    { title: h("span", { class: "unseen" }, "Actions"), kind: "tight", cell: (user) =>
      h("div", { class: "actions" }, button("Edit", () => edit(user), { kind: "small" }), button("Delete", () => askToDelete(user), { kind: "small" })) },
  ];
  const list = pagedList(page, {
    url: route`users`, noun: "users", columns, key: (user) => user.name, none: () => null, query: () => ({ columns: "name,tags" }),
    async prepare(_, signal) {
      /** @type {[View.Permission[], View.TopicPermission[], View.Named[]]} */
      const lists = await Promise.all([get(route`permissions`, {}, signal), get(route`topic-permissions`, {}, signal), get(route`vhosts`, { columns: "name" }, signal)]);
      [permissions, topics, vhosts] = lists;
    },
  });
  return [
    pageHead("Users", "Who may log in, and what they may touch in each virtual host.", button("New user", () => editUser({ version: "" }, reload), { icon: "plus", kind: "primary" })),
    h("div", { class: "stacked" }, list.node),
    vhostsCard(page, reload),
  ];
}
