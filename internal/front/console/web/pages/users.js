import { create, get, route, send } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { visible } from "../lib/format.js";
import { ask, confirm } from "../ui/dialog.js";
import { checkbox, field, fieldRow, input, select } from "../ui/form.js";
import { pagedList } from "../ui/list.js";
import { badge, button, code, iconButton, muted, named, pageHead } from "../ui/parts.js";
import { vhostsCard } from "./vhosts.js";

const knownTags = {
  management: "May use the console, in their own virtual hosts.",
  policymaker: "May also set policies there.",
  monitoring: "Sees every virtual host, connection and node.",
  administrator: "Manages users, permissions and definitions.",
};

/** @param {View.Whoami | undefined} user @param {() => unknown} after */
function editUser(user, after) {
  const name = input({ name: "name", required: true });
  const password = input({ name: "password", type: "password", autocomplete: "new-password", required: !user });
  const boxes = Object.entries(knownTags).map(([tag, hint]) => checkbox(tag, tag, user?.tags.includes(tag), hint));
  ask({
    title: user ? ["Edit ", named(user.name)] : "New user", verb: user ? "Save" : "Create", after,
    body: [
      !user && field("Name", name),
      field("Password", password, user && "Leave it empty to keep it. A new one ends this user's console sessions."),
      h("fieldset", { class: "fields" }, h("legend", {}, "Tags"), boxes.map(({ node }) => node)),
    ],
    async act() {
      const others = user?.tags.filter((tag) => !Object.hasOwn(knownTags, tag)) ?? [];
      const settings = { password: password.value || undefined, tags: [...boxes.flatMap(({ box }) => (box.checked ? [box.name] : [])), ...others] };
      await (user ? send("PATCH", route`users/${user.name}`, settings) : create(route`users/${name.value}`, settings));
      return user ? "The user was saved." : "The user was created. Now grant them a virtual host.";
    },
  });
}

/** @param {string} user @param {string[]} vhosts Those to choose from. @param {View.Permission | undefined} old @param {() => unknown} after */
function grant(user, vhosts, old, after) {
  const vhost = select("vhost", vhosts.map((name) => [name, visible(name)]));
  const [configure, write, read] = /** @type {const} */ (["configure", "write", "read"]).map((name) => input({ name, class: "mono", value: old?.[name] ?? ".*" }));
  ask({
    title: ["Permission for ", named(user)], verb: "Grant", after,
    body: [
      field("Virtual host", vhost),
      fieldRow(field("Configure", configure), field("Write", write), field("Read", read)),
      h("small", { class: "muted" }, "Each is a pattern of names. An empty one allows nothing. The journal of orders is named orders;journal."),
    ],
    async act() {
      await send("PUT", route`permissions/${vhost.value}/${user}`, { configure: configure.value, write: write.value, read: read.value });
      return "The permission was granted.";
    },
  });
}

/** @param {Page} page */
export function usersPage(page) {
  /** @type {View.Permission[]} */
  let permissions = [];
  /** @type {View.Named[]} */
  let vhosts = [];
  const reload = () => list.reload();

  /** @param {View.Permission} p */
  const revoke = (p) => confirm("Revoke", "this permission", ["The connections of ", named(p.user), " to ", named(p.vhost), " end at once."],
    () => send("DELETE", route`permissions/${p.vhost}/${p.user}`), reload);

  /** @param {View.Whoami} user */
  const remove = ({ name }) => confirm("Delete", named(name), name === page.user.name ? "This is you. You will be logged out, and cannot log in again." : "Their connections and console sessions end at once.",
    () => send("DELETE", route`users/${name}`), reload);

  /** @param {View.Whoami} user */
  function access({ name }) {
    const own = permissions.filter((p) => p.user === name);
    const open = vhosts.map((vhost) => vhost.name).filter((vhost) => !own.some((p) => p.vhost === vhost));
    return [
      own.map((p) => h("div", { class: "permission", "data-key": p.vhost },
        h("button", { type: "button", title: "Edit this permission", onclick: () => grant(name, [p.vhost], p, reload) }, h("strong", {}, named(p.vhost)),
          /** @type {const} */ (["configure", "write", "read"]).map((kind) => h("span", {}, muted(kind, " "), p[kind] ? code(p[kind]) : "nothing"))),
        iconButton("close", `Revoke ${p.vhost}`, () => revoke(p)))),
      open.length > 0 && button("Grant", () => grant(name, open, undefined, reload), { icon: "plus", kind: "small" }),
    ];
  }

  /** @type {import("../ui/table.js").Column<View.Whoami>[]} */
  const columns = [
    { title: "Name", sort: "name", cell: (user) => [h("strong", {}, named(user.name)), h("div", {}, user.tags.map((tag) => badge(named(tag), tag === "administrator" ? "info" : "")))] },
    { title: "Permissions", cell: access },
    { title: h("span", { class: "unseen" }, "Actions"), kind: "tight", cell: (user) =>
      h("div", { class: "actions" }, button("Edit", () => editUser(user, reload), { kind: "small" }), button("Delete", () => remove(user), { kind: "small" })) },
  ];
  const list = pagedList(page, {
    url: route`users`, noun: "users", columns, key: (user) => user.name, none: () => null, query: () => ({ columns: "name,tags" }),
    async prepare(_, signal) {
      /** @type {[View.Permission[], View.Named[]]} */
      const lists = await Promise.all([get(route`permissions`, {}, signal), get(route`vhosts`, { columns: "name" }, signal)]);
      [permissions, vhosts] = lists;
    },
  });
  return [
    pageHead("Users", "Who may log in, and what they may touch in each virtual host.", button("New user", () => editUser(undefined, reload), { icon: "plus", kind: "primary" })),
    h("div", { class: "stacked" }, list.node),
    vhostsCard(page, reload),
  ];
}
