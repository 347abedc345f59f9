import { exchangeID, get, remove, rightsIn, route } from "../lib/api.js";
import { h, render, replace } from "../lib/dom.js";
import { count, exchangeName, plural, rate } from "../lib/format.js";
import { go, linkTo, remember } from "../lib/links.js";
import { live } from "../lib/live.js";
import { onlyLatest } from "../lib/signals.js";
import { publish } from "../message/publish.js";
import { confirm } from "../ui/dialog.js";
import { button, facts, linkButton, named, objectLink, pageHead, tabs, tiles } from "../ui/parts.js";
import { bindings } from "./bindings.js";
import { exchangeBadges } from "./exchanges.js";
import { settingsOf } from "./queue.js";
import { readUses, usesWarning } from "./uses.js";

/** @param {Page} page */
export function exchangePage(page) {
  const { vhost, params } = page;
  const name = params.get("name") ?? "";
  const url = route`exchanges/${vhost}/${exchangeID(name)}`;
  const about = h("span"), switcher = h("div"), panel = h("div"), actions = h("div", { class: "actions" });
  const nextTab = onlyLatest(page.signal);

  /** @type {(signal: AbortSignal) => Promise<View.Exchange>} */
  const load = (signal) => get(url, {}, signal);

  /** @param {string} tab */
  function openTab(tab) {
    remember(page, { tab: tab === "from" ? "" : tab, page: 0 });
    const inner = { ...page, signal: nextTab() };
    render(switcher, tabs("Parts of the exchange", tab, openTab, [["from", "Bindings from it"], ["to", "What feeds it"], ["settings", "Settings"]]));
    replace(panel, tab === "settings"
      ? live(inner.signal, load, (x) => h("div", { class: "padded" }, facts([["Type", x.type], ...settingsOf(vhost, x)]))).node
      : bindings(inner, "exchange", name, tab === "to" ? "to" : "from").node);
  }

  /** @type {(end: string, signal: AbortSignal) => Promise<View.Paged<View.Binding>>} */
  const bound = (end, signal) => get(`${url}/bindings/${end}`, { page: 1, page_size: 1 }, signal);

  const askToDelete = () => confirm("Delete", named(name), {
    load: (signal) => Promise.all([bound("source", signal), bound("destination", signal), readUses(vhost, "exchange", name, signal)]),
    view: ([from, to, uses]) => [
      h("p", {}, `The exchange will be gone, with ${plural(from.total_count, "binding")} from it and ${count(to.total_count)} to it. Its queues, and their messages, will stay.`),
      usesWarning(vhost, uses),
    ],
    size: (lists) => lists.reduce((sum, list) => sum + list.total_count, 0),
  }, (signal) => remove(url, signal), () => go(linkTo("exchanges", vhost)));

  /** @param {View.Exchange} exchange @param {View.Grant} may @returns {Child} */
  const buttons = (exchange, may) => [
    linkButton("Map", linkTo("map", vhost, { exchange: name }), "map"),
    may.configure && !!name && !name.startsWith("amq.") && button("Delete", askToDelete),
    may.write && !exchange.internal && button("Publish", () => publish(vhost, name, undefined, summary.reload), { icon: "send", kind: "primary" }),
  ];

  const summary = live(page.signal, (signal) => Promise.all([load(signal), rightsIn(vhost, { exchanges: [name] }, signal)]), ([x, rights]) => {
    render(actions, buttons(x, rights.exchanges[0]));
    render(about, `Exchange of type ${x.type} `, exchangeBadges(x));
    return tiles(
      ["In", rate(x.message_stats.publish_in_details.rate), "published to it"],
      ["Out", rate(x.message_stats.publish_out_details.rate), "copies in queues"],
      ["Unroutable", count(x.unroutable), h("a", { href: linkTo("discards", vhost, { exchange: name }) }, "See what became of them")],
      ["Alternate", x.alternate_exchange === null ? "–" : objectLink(vhost, "exchange", x.alternate_exchange), "gets what reaches no queue"]);
  });
  openTab(params.get("tab") ?? "from");

  return [
    pageHead(named(exchangeName(name)), about, actions),
    summary.node,
    h("section", { class: "card details" }, switcher, panel),
  ];
}
