import { get, holds, route } from "../lib/api.js";
import { h, replace } from "../lib/dom.js";
import { bytes, compact, count, millis, plural, rate, stored } from "../lib/format.js";
import { linkTo } from "../lib/links.js";
import { live } from "../lib/live.js";
import { chart } from "../ui/chart.js";
import { named, pageHead, tiles } from "../ui/parts.js";
import { attention } from "./attention.js";
import { nodesAndStorage } from "./nodes.js";

const HISTORY_MS = 15 * 60_000;
/** A line across a longer gap would show values that no one measured. */
const MAX_GAP_MS = 20_000;

/** @param {View.Overview} overview @param {number} at @returns {View.Sample} */
const sampleOf = ({ queue_totals, message_stats: stats, confirm_latency }, at) => ({
  at, ...queue_totals, confirm_latency, publish: stats.publish_details.rate, deliver: stats.deliver_get_details.rate, ack: stats.ack_details.rate,
});

/** @param {Page} page */
export function overviewPage(page) {
  const monitoring = holds(page.user, "monitoring");
  const about = h("span", {}, "\u00a0");
  const charts = [
    chart("Rates", rate, [["Published", (s) => s.publish], ["Delivered", (s) => s.deliver], ["Acknowledged", (s) => s.ack]]),
    chart("Depth", compact, [["Ready", (s) => s.messages_ready], ["Unacked", (s) => s.messages_unacknowledged], ["Deferred", (s) => s.messages_deferred]]),
    chart("Confirm latency", millis, [["Mean", (s) => s.confirm_latency.mean_ms], ["Longest", (s) => s.confirm_latency.max_ms]]),
  ];
  /** @type {View.Sample[]} */
  let samples = [];

  /** The broker's history fills the charts, and each answer after that adds a point. @param {AbortSignal} signal */
  async function load(signal) {
    const known = Date.now() - (samples.at(-1)?.at ?? 0) < MAX_GAP_MS ? samples : [];
    /** @type {[View.Overview, View.Sample[]]} */
    const [overview, history] = await Promise.all([
      get(route`overview`, {}, signal), monitoring && !known.length ? get(route`history`, {}, signal) : [],
    ]);
    const now = Date.now();
    // The history's last sample is at most 5 s old. Anything more is the difference between two clocks.
    const age = now - (history.at(-1)?.at ?? now);
    const skew = age < 0 || age > 10_000 ? age : 0;
    samples = [...history.map((s) => ({ ...s, at: s.at + skew })), ...known, sampleOf(overview, now)].filter(({ at }) => at >= now - HISTORY_MS);
    replace(about, named(overview.cluster_name), ` · version ${overview.product_version} · all virtual hosts${monitoring ? "" : " that you may use"}`);
    return overview;
  }

  /** @type {(text: string, name: string, params?: Query) => Child} */
  const link = (text, name, params) => h("a", { class: "count", href: linkTo(name, page.vhost, { all: true, ...params }) }, text);
  const totals = live(page.signal, load, ({ queue_totals: depth, object_totals: objects, journal_entries, journal_bytes }, stale) => {
    charts.forEach(({ show }) => show(samples, stale));
    return tiles(
      ["Messages", link(count(stored(depth)), "queues", { sort: "messages", reverse: true }), `${count(depth.messages_ready)} ready`],
      ["Queues", link(count(objects.queues), "queues"), plural(objects.exchanges, "exchange")],
      ["Connections", link(count(objects.connections), "connections"), plural(objects.consumers, "consumer")],
      ["Journal entries", link(count(journal_entries), "spy"), bytes(journal_bytes)]);
  });

  return [
    pageHead("Overview", about),
    attention(page),
    totals.node,
    h("div", { class: "charts" }, charts.map(({ node }) => node)),
    monitoring ? nodesAndStorage(page) : h("p", { class: "muted" }, "Nodes, storage and the charts' history are for users with the tag monitoring."),
  ];
}
