// The overview's nodes, disk and blob store.
import { get, route } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { bytes, count, duration, plural } from "../lib/format.js";
import { live } from "../lib/live.js";
import { badge, card, muted, named } from "../ui/parts.js";
import { table } from "../ui/table.js";

/** @param {string} text */
const warning = (text) => h("div", { class: "muted" }, badge("warning", "warn"), " ", text);

/** A build ahead of the cluster waits for the other members to be upgraded. @param {View.Node} node */
const level = (node) => (node.build_level > node.cluster_level ? `${node.cluster_level}, ready for ${node.build_level}` : `${node.cluster_level}`);

/** @param {View.Node} node */
function memory({ mem_used: used, memory_limit: limit, mem_alarm: alarm }) {
  if (used === undefined) return muted("–");
  return [alarm && badge("low", "bad"), alarm && " ", bytes(used), !!limit && muted(` of ${bytes(limit)}`)];
}

/** @param {View.Node} node @returns {[string, import("../ui/parts.js").Tone]} */
const role = (node) => (!node.running ? ["down", "bad"] : node.leader ? ["leader", "good"] : node.voter ? ["follower", ""] : ["catching up", "warn"]);

/** @param {boolean} stale @returns {import("../ui/table.js").Column<View.Node>[]} */
const columns = (stale) => [
  { title: "Address", kind: "address", cell: (node) => [named(node.address), !!node.uptime && h("div", { class: "muted" }, `up ${duration(node.uptime)}`), node.error && h("div", { class: "muted" }, node.error), ...(node.warnings ?? []).map(warning)] },
  { title: "Role", cell: (node) => (stale ? muted(`was ${role(node)[0]}`) : [badge(...role(node)), node.draining && [" ", badge("draining", "warn")]]) },
  { title: "Lag", kind: "number", cell: (node) => (node.running ? plural(node.lag, "entry", "entries") : muted("–")) },
  { title: "Memory", kind: "number wide", cell: memory },
  { title: "Missing packs", kind: "number wide folding", cell: (node) => (node.running ? count(node.missing_packs) : muted("–")) },
  { title: "Format level", kind: "number wide folding", cell: (node) => (node.running ? level(node) : muted("–")) },
];

/** @param {string} label @param {string} figure @param {string} note @param {number} [share] @param {boolean} [alarm] */
const gauge = (label, figure, note, share, alarm) =>
  h("div", { class: "gauge" }, h("span", {}, label), h("strong", {}, figure),
    share !== undefined && h("progress", { value: share, class: alarm ? "bad" : undefined, "aria-label": label }), h("small", { class: "muted" }, note));

/** @param {View.Node[]} nodes */
function disk(nodes) {
  const leader = nodes.find((node) => node.leader);
  const { disk_total: total, disk_free: free = 0, disk_free_alarm: alarm } = leader ?? {};
  if (total === undefined) return gauge("The leader's disk", "not known", leader ? "The leader has not reported it." : "There is no leader.");
  if (!total) return gauge("Disk", "not used", "This broker keeps everything in memory.");
  return gauge("The leader's disk", `${bytes(free)} free`, `${bytes(total - free)} used of ${bytes(total)}`, 1 - free / total, alarm);
}

/** @param {View.BlobUsage} usage */
const blobs = (usage) => gauge("Blob store", bytes(usage.bytes),
  `${plural(usage.blobs, "live blob")} in ${plural(usage.packs, "pack")}, which take ${bytes(usage.stored_bytes)}`);

/** Each part loads by itself, since a node that is down makes the survey slow. @param {Page} page */
export function nodesAndStorage({ signal }) {
  const every = { everyMs: 5000 };
  /** @type {(signal: AbortSignal) => Promise<View.Node[]>} */
  const survey = (signal) => get(route`nodes`, {}, signal);
  return h("div", { class: "split" },
    card("Nodes", null, live(signal, survey, (nodes, stale) => table(columns(stale), nodes, (node) => node.id), every).node),
    card("Storage", null, h("div", { class: "padded fields" },
      live(signal, survey, disk, every).node,
      live(signal, (signal) => get(route`blobs`, {}, signal), blobs, every).node)));
}
