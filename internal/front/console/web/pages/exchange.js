import { exchangeID, get, route, send } from "../lib/api.js";
import { h, render, replace } from "../lib/dom.js";
import { count, exchangeName, rate } from "../lib/format.js";
import { go, linkTo, remember } from "../lib/links.js";
import { live } from "../lib/live.js";
import { onlyLatest } from "../lib/signals.js";
import { publish } from "../message/publish.js";
import { confirm } from "../ui/dialog.js";
import { button, facts, linkButton, named, objectLink, pageHead, tabs, tiles } from "../ui/parts.js";
import { bindings } from "./bindings.js";
import { exchangeBadges } from "./exchanges.js";
import { settingsOf } from "./queue.js";

/** @param {Page} page */
export function exchangePage(page) {
  const { vhost, params } = page;
  const name = params.get("name") ?? "";
  const url = route`exchanges/${vhost}/${exchangeID(name)}`;
  const about = h("span"), switcher = h("div"), panel = h("div");
  const nextTab = onlyLatest(page.signal);

  /** @type {(signal: AbortSignal) => Promise<View.Exchange>} */
  const load = (signal) => get(url, {}, signal);

  /** @param {string} tab */
  function openTab(tab) {
    remember(page, { tab: tab === "from" ? "" : tab, page: 0 });
    const inner = { ...page, signal: nextTab() };
    render(switcher, tabs("Parts of the exchange", tab, openTab, [["from", "Bindings from it"], ["to", "Bindings to it"], ["settings", "Settings"]]));
    replace(panel, tab === "settings"
      ? live(inner.signal, load, (x) => h("div", { class: "padded" }, facts([["Type", x.type], ...settingsOf(vhost, x)]))).node
      : bindings(inner, "exchange", name, tab === "to" ? "to" : "from").node);
  }

  const summary = live(page.signal, load, (x) => {
    render(about, `Exchange of type ${x.type} `, exchangeBadges(x));
    return tiles(
      ["In", rate(x.message_stats.publish_in_details.rate), "published to it"],
      ["Out", rate(x.message_stats.publish_out_details.rate), "copies in queues"],
      ["Unroutable", count(x.unroutable), h("a", { href: linkTo("discards", vhost, { exchange: name }) }, "See the discards")],
      ["Alternate", x.alternate_exchange === null ? "–" : objectLink(vhost, "exchange", x.alternate_exchange), "gets what reaches no queue"]);
  });
  openTab(params.get("tab") ?? "from");

  const remove = () => confirm("Delete", named(name), "The exchange and its bindings will be gone. Its queues, and their messages, will stay.",
    () => send("DELETE", url), () => go(linkTo("exchanges", vhost)));

  return [
    pageHead(named(exchangeName(name)), about,
      linkButton("Map", linkTo("map", vhost, { exchange: name }), "map"),
      !!name && !name.startsWith("amq.") && button("Delete", remove),
      button("Publish", () => publish(vhost, name, undefined, summary.reload), { icon: "send", kind: "primary" })),
    summary.node,
    h("section", { class: "card details" }, switcher, panel),
  ];
}
