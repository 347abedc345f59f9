// Topic permissions, on the page of users.
import { remove, route } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { changeVersion, readStored } from "../lib/edits.js";
import { visible } from "../lib/format.js";
import { ask, confirm } from "../ui/dialog.js";
import { field, fieldRow, input, select } from "../ui/form.js";
import { button, code, iconButton, muted, named } from "../ui/parts.js";

const uses = /** @type {const} */ (["write", "read"]);

/** @param {string} user @param {string[]} vhosts Those to choose from. @param {View.TopicPermission | undefined} old @param {() => unknown} after */
function restrict(user, vhosts, old, after) {
  const vhost = select("vhost", vhosts.map((name) => [name, visible(name)]));
  const exchange = input({ name: "exchange", value: old?.exchange ?? "amq.topic", required: !old });
  exchange.readOnly = !!old;
  const [write, read] = uses.map((name) => input({ name, class: "mono", value: old?.[name] ?? "^{username}\\." }));
  ask({
    title: ["Topic permission for ", named(user)], verb: "Save", after,
    body: [
      fieldRow(field("Virtual host", vhost), field("Exchange", exchange)),
      fieldRow(field("Write", write), field("Read", read)),
      h("small", { class: "muted" }, "Each is a pattern of routing keys, to publish with and to bind with. It may hold {username} and {vhost}."),
    ],
    async act(signal) {
      const url = route`topic-permissions/${vhost.value}/${user}`;
      /** @type {import("../lib/edits.js").Stored<View.TopicPermission[]>} */
      const stored = await readStored(url, signal);
      const theirs = stored.value?.find((p) => p.exchange === exchange.value);
      if (uses.some((use) => theirs?.[use] !== old?.[use])) {
        old = theirs;
        const now = theirs ? `now has ${uses.map((use) => `${use} ${visible(theirs[use])}`).join(", ")}` : "has been deleted";
        throw new Error(`Nothing was saved: the topic permission on that exchange ${now}. Save again to replace that.`);
      }
      if (await changeVersion("PUT", url, stored.version, { exchange: exchange.value, write: write.value, read: read.value }, signal)) return "The topic permission was saved.";
      throw new Error("Nothing was saved: someone else has just changed this user's topic permissions. Save again.");
    },
  });
}

/** @param {string} user @param {View.TopicPermission[]} own @param {string[]} vhosts Those that the user may enter. @param {() => unknown} after */
export function topicPermissions(user, own, vhosts, after) {
  /** @param {View.TopicPermission} p */
  const lift = (p) => confirm("Delete", "this topic permission", [named(user), " may then use every routing key on ", named(p.exchange), "."],
    (signal) => remove(route`topic-permissions/${p.vhost}/${user}/${p.exchange || "amq.default"}`, signal), after);
  return [
    own.map((p) => h("div", { class: "permission", "data-key": JSON.stringify([p.vhost, p.exchange]) },
      h("button", { type: "button", title: "Edit this topic permission", onclick: () => restrict(user, [p.vhost], p, after) },
        h("strong", {}, named(p.vhost)), h("span", {}, muted("topics of "), named(p.exchange)),
        uses.map((use) => h("span", {}, muted(use, " "), code(p[use] || "^$")))),
      iconButton("close", `Delete the topic permission on ${visible(p.exchange)}`, () => lift(p)))),
    vhosts.length > 0 && button("Limit topics", () => restrict(user, vhosts, undefined, after), { icon: "plus", kind: "small" }),
  ];
}
