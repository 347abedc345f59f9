import { get, holds, parseJSON, remove, route, send } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { create } from "../lib/edits.js";
import { count } from "../lib/format.js";
import { live } from "../lib/live.js";
import { ask, confirm } from "../ui/dialog.js";
import { field, fieldRow, input, select } from "../ui/form.js";
import { pagedList } from "../ui/list.js";
import { badge, button, card, code, empty, figure, muted, named, objectLink, pageHead } from "../ui/parts.js";
import { table } from "../ui/table.js";

const URI_HINT = "amqp://user:password@host:5672/vhost, or several with spaces between them.";

/** @type {Record<View.Link["state"], import("../ui/parts.js").Tone>} */
const tones = { starting: "", running: "good", blocked: "bad", failed: "bad", paused: "warn" };

/** @param {{vhost: string, component: string, name: string}} parameter */
const urlOf = ({ vhost, component, name }) => route`parameters/${component}/${vhost}/${name}`;

/** @param {HTMLInputElement} control */
const urisIn = (control) => control.value.trim().split(/\s+/);

/** The fields of a shovel's source or destination. @param {"src" | "dest"} side @param {string} label @param {string} vhost */
function endFields(side, label, vhost) {
  const uri = input({ name: `${side}-uri`, required: true, value: vhost === "/" ? "amqp://" : `amqp:///${encodeURIComponent(vhost)}` });
  const kind = select(`${side}-kind`, [["queue", "queue"], ["exchange", "exchange"]], "queue");
  const name = input({ name: `${side}-name`, required: true }), key = input({ name: `${side}-key` });
  return {
    node: [
      field(`${label} broker`, uri, `${URI_HINT} With no host it is this broker.`),
      fieldRow(field("Kind", kind), field(`${label} name`, name), field("Routing key", key, "For an exchange.")),
    ],
    value: () => ({
      [`${side}-uri`]: urisIn(uri), [`${side}-${kind.value}`]: name.value,
      ...(kind.value === "exchange" && key.value && { [`${side}-exchange-key`]: key.value }),
    }),
  };
}

/** Asks one who has logged in by token whose permissions a link is to have. @param {Page} page */
function standIn({ user }) {
  const name = input({ name: "user", required: true });
  return { node: user.by_token && field("User", name, "In this broker the link has this user's permissions, since your own end with your token."), name };
}

/** @param {Page} page @param {() => unknown} after */
function newShovel(page, after) {
  const { vhost } = page, user = standIn(page);
  const name = input({ name: "name", required: true }), from = endFields("src", "Source", vhost), to = endFields("dest", "Destination", vhost);
  ask({
    title: "New shovel", verb: "Create", after, body: [field("Name", name), from.node, to.node, user.node],
    async act(signal) {
      await create(urlOf({ vhost, component: "shovel", name: name.value }), { value: { ...from.value(), ...to.value() }, user: user.name.value }, signal);
      return "The shovel was created.";
    },
  });
}

/** @param {Page} page @param {() => unknown} after */
function newUpstream(page, after) {
  const { vhost } = page, user = standIn(page);
  const name = input({ name: "name", required: true }), uri = input({ name: "uri", required: true });
  const hops = input({ name: "max-hops", type: "number", min: 1, value: "1", required: true });
  ask({
    title: "New upstream", verb: "Create", after,
    body: [
      field("Name", name, "A policy with the key federation-upstream says which exchanges and queues draw from it."),
      field("Broker", uri, URI_HINT), field("Most hops", hops, "How many links a message may cross to get here."), user.node,
    ],
    async act(signal) {
      const value = { uri: urisIn(uri), "max-hops": Number(hops.value) };
      await create(urlOf({ vhost, component: "federation-upstream", name: name.value }), { value, user: user.name.value }, signal);
      return "The upstream was created.";
    },
  });
}

/** @param {View.Parameter} parameter @param {() => unknown} after */
function edit(parameter, after) {
  const value = h("textarea", { name: "value", rows: 12, spellcheck: "false" }, JSON.stringify(parameter.value, null, 2));
  ask({
    title: ["Edit ", named(parameter.name)], verb: "Save", after,
    body: field("Value", value, "A URI that you leave as it is keeps its password. Its links start again."),
    act: async (signal) => send("PUT", urlOf(parameter), { value: parseJSON(value.value), user: parameter.user }, signal).then(() => "Saved."),
  });
}

/** @param {View.Parameter} parameter @param {() => unknown} after */
function pauseOrResume(parameter, after) {
  const verb = parameter.paused ? "Resume" : "Pause";
  ask({
    title: [verb, " ", named(parameter.name), "?"], verb, after,
    body: h("p", {}, parameter.paused ? "It takes messages from its source again. If this broker is a restored copy, the original will not get those." : "Messages wait at its source."),
    act: (signal) => send("POST", `${urlOf(parameter)}/${verb.toLowerCase()}`, undefined, signal).then(() => `${verb}d.`),
  });
}

/** @param {View.Parameter} parameter @param {() => unknown} after */
const deleteParameter = (parameter, after) => confirm("Delete", named(parameter.name), "Its links end. Messages from an exchange that still wait for them at the source are deleted.",
  (signal) => remove(urlOf(parameter), signal), after);

/** @param {View.Link} link @param {() => unknown} after */
const restart = (link, after) => ask({
  title: ["Restart ", named(link.title), "?"], verb: "Restart", after, body: h("p", {}, "It connects again, and tries again the messages that were refused."),
  act: (signal) => send("POST", route`links/${link.vhost}/${link.id}/restart`, undefined, signal).then(() => "Restarted."),
});

/** @param {View.LinkEnd} end */
function endCell({ uri, local, vhost, queue, exchange, key }) {
  const name = queue ?? exchange;
  return [
    name === undefined ? muted("as published") : local ? objectLink(vhost, queue ? "queue" : "exchange", name) : named(name),
    key && [" ", code(key)], !local && h("div", {}, muted(named(uri))),
  ];
}

/** @param {View.Link} link */
const stateCell = ({ state, reason, refused, refusal }) => [
  badge(state, tones[state]), refused > 0 && [" ", badge(`${count(refused)} refused`, "bad")],
  (reason ?? refusal) && h("div", {}, muted(named(reason ?? refusal ?? ""))),
];

/** @param {Page} page @param {boolean} mayChange @param {() => unknown} reload */
function parametersCard(page, mayChange, reload) {
  /** @type {import("../ui/table.js").Column<View.Parameter>[]} */
  const columns = [
    { title: "Name", cell: (p) => [named(p.name), " ", p.paused && badge("paused", "warn")] },
    { title: "Kind", cell: (p) => p.component.replace("federation-", "").replace("-", " ") },
    { title: "Set by", kind: "wide", cell: (p) => (p.user ? named(p.user) : muted("a definitions file")) },
    {
      title: h("span", { class: "unseen" }, "Actions"), kind: "tight",
      cell: (p) => mayChange && [
        button("Edit", () => edit(p, reload), { kind: "small" }), " ", button(p.paused ? "Resume" : "Pause", () => pauseOrResume(p, reload), { kind: "small" }), " ",
        button("Delete", () => deleteParameter(p, reload), { kind: "small" }),
      ],
    },
  ];
  /** @param {View.Parameter[]} all */
  function view(all) {
    const own = all.filter((p) => p.vhost === page.vhost && /^(shovel|federation-)/.test(p.component));
    return own.length > 0 && card("Shovels and upstreams", undefined, table(columns, own, (p) => `${p.component} ${p.name}`));
  }
  return live(page.signal, (signal) => get(route`parameters`, {}, signal), view, { everyMs: 5000 });
}

/** @param {Page} page */
export function linksPage(page) {
  const { vhost, user } = page;
  const mayChange = holds(user, "administrator");
  const reload = () => [list.reload(), parameters?.reload()];
  /** @type {import("../ui/table.js").Column<View.Link>[]} */
  const columns = [
    { title: "Name", sort: "name", cell: (l) => [named(l.name), h("div", {}, muted(l.upstream ? [`federated ${l.kind}, from `, named(l.upstream)] : "shovel"))] },
    { title: "From", kind: "wide", cell: (l) => endCell(l.from) },
    { title: "To", kind: "wide", cell: (l) => endCell(l.to) },
    { title: "State", sort: "state", cell: stateCell },
    { title: "Moved", sort: "forwarded", kind: "number", cell: (l) => figure(l.forwarded) },
    { title: h("span", { class: "unseen" }, "Actions"), kind: "tight", cell: (l) => mayChange && l.state !== "paused" && button("Restart", () => restart(l, reload), { kind: "small" }) },
  ];
  const list = pagedList(page, {
    url: route`links/${vhost}`, noun: "links", columns, key: (l) => l.id,
    none: () => empty("link", "No links yet", "A shovel moves messages from one broker to another. Federation brings here only those that are wanted here."),
  });
  /** @type {ReturnType<typeof parametersCard> | undefined} */
  const parameters = holds(user, "policymaker") ? parametersCard(page, mayChange, reload) : undefined;
  const actions = mayChange && [button("New upstream", () => newUpstream(page, reload), { icon: "plus" }), button("New shovel", () => newShovel(page, reload), { icon: "plus", kind: "primary" })];
  return [pageHead("Links", "Shovels and federation, which carry messages between brokers.", actions), list.node, parameters?.node];
}
