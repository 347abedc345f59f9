// The routing map as a graph, and what a trace does to it. Nothing here touches the document.
import { valueText } from "../lib/format.js";

/** @typedef {{from: string, to: string, kind: View.MapEdge["kind"], labels: string[], unlisted: number}} Edge */
/** @typedef {{nodes: Map<string, View.MapNode>, edges: Map<string, Edge>}} Graph */

/** @param {View.MapNode["kind"]} kind @param {string} name */
export const nodeID = (kind, name) => `${kind} ${name}`;

/** @param {string} from @param {string} to @param {Edge["kind"]} kind */
export const edgeID = (from, to, kind) => JSON.stringify([from, to, kind]);

/** All the bindings between two objects share one edge. @param {Graph} graph @param {string} from @param {string} to @param {Edge["kind"]} kind */
function edgeOf({ edges }, from, to, kind) {
  const id = edgeID(from, to, kind);
  const edge = edges.get(id) ?? { from, to, kind, labels: [], unlisted: 0 };
  edges.set(id, edge);
  return edge;
}

/** @param {View.MapEdge} edge */
function labelOf({ routing_key, arguments: headers = {}, share }) {
  if (share) return `${Number((100 * share).toPrecision(2))}% of keys`;
  return routing_key || Object.entries(headers).flatMap(([name, value]) => (name === "x-match" ? [] : [`${name}=${valueText(value)}`])).join(" ");
}

/** @param {View.Step} step */
function ends(step) {
  /** @type {View.Kind} */
  const kind = step.to_exchange ? "exchange" : "queue";
  const from = nodeID("exchange", step.exchange);
  if (step.event === "no-match" || step.event === "dead-end") return { from, kind };
  return { from, kind, to: nodeID(kind, step.destination), by: /** @type {Edge["kind"]} */ (step.event === "match" ? "binding" : "alternate") };
}

/** The node at which a step leaves the message. @param {View.Step} step */
export const placeAfter = (step) => ends(step).to ?? ends(step).from;

/** Takes one off the node's hidden neighbours. @param {Graph} graph @param {string} id */
function countAsShown({ nodes }, id) {
  const node = nodes.get(id);
  if (node?.hidden) nodes.set(id, { ...node, hidden: node.hidden - 1 });
}

/** The map, with whatever the steps pass that it has left out. @param {View.Map} map @param {View.Step[]} steps */
export function graphOf(map, steps) {
  const ids = (map.nodes ?? []).map(({ kind, name }) => nodeID(kind, name));
  /** @type {Graph} */
  const graph = { nodes: new Map(map.nodes?.map((node, i) => [ids[i], node])), edges: new Map() };
  for (const given of map.edges ?? []) {
    const edge = edgeOf(graph, ids[given.from], ids[given.to], given.kind);
    edge.labels.push(labelOf(given));
    edge.unlisted += given.more ?? 0;
  }
  for (const step of steps) {
    const { from, to, kind, by } = ends(step);
    if (!graph.nodes.has(from)) graph.nodes.set(from, { kind: "exchange", name: step.exchange });
    if (!to) continue;
    if (!graph.nodes.has(to)) graph.nodes.set(to, { kind, name: step.destination, missing: step.event === "missing-alternate" });
    if (!graph.edges.has(edgeID(from, to, by))) [from, to].forEach((id) => countAsShown(graph, id));
    // Of several bindings, the one that matched is the one to show.
    const edge = edgeOf(graph, from, to, by);
    if (step.key && !edge.labels.includes(step.key) && edge.unlisted) edge.unlisted--;
    if (step.key) edge.labels = [step.key, ...edge.labels.filter((label) => label !== step.key)];
  }
  return graph;
}

/** How each node and edge looks after these steps, by its id. @param {View.Step[]} steps */
export function lightsOf(steps) {
  /** @type {Map<string, "lit" | "passed" | "fault">} */
  const lights = new Map();
  for (const step of steps) {
    const { from, to, by } = ends(step);
    const fault = step.event === "loop" || step.event === "missing-alternate";
    lights.set(from, to && (by === "binding" || !lights.has(from)) ? "lit" : "passed");
    if (!to) continue;
    lights.set(edgeID(from, to, by), fault ? "fault" : "lit");
    if (fault || !lights.has(to)) lights.set(to, fault ? "fault" : "lit");
  }
  return lights;
}
