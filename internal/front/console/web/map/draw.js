// Draws a graph as SVG. Each node is a link to its own neighbourhood.
import { svg } from "../lib/dom.js";
import { compact, count, exchangeName, visible } from "../lib/format.js";
import { problemLabel } from "../pages/attention.js";
import { icon } from "../ui/icons.js";
import { edgeID } from "./graph.js";
import { COLUMN_GAP, NODE_HEIGHT, NODE_WIDTH, layout, leftOf } from "./layout.js";

/** @import { Edge, Graph } from "./graph.js" */
/** @import { Slot } from "./layout.js" */

const ARROW = 7, BEND = 30;

/** Names often differ at their ends, so the middle goes. @param {string} text @param {number} most */
function shorten(text, most) {
  const letters = [...visible(text)];
  if (letters.some((letter) => letter > "\u2e7f")) most = Math.floor(most / 1.8); // East Asian letters and emoji are wide
  return letters.length <= most ? letters.join("") : `${letters.slice(0, Math.ceil(most / 2) - 1).join("")}…${letters.slice(-Math.floor(most / 2)).join("")}`;
}

/** @param {View.MapNode} node */
function caption({ kind, type, missing, internal, messages }) {
  if (kind === "link") return type ?? "link";
  if (missing) return "does not exist";
  if (internal) return "internal";
  return kind === "exchange" ? (type ?? "exchange").replace("x-delayed-message", "delayed").replace("x-consistent-hash", "hash") : messages ? `${compact(messages)} waiting` : "queue";
}

/** A long name takes the caption's line too. @param {View.MapNode} node */
function nodeText(node) {
  const name = exchangeName(node.name);
  if (shorten(name, 13) === visible(name)) return [svg("text", { x: 35, y: 22, class: "title" }, visible(name)), svg("text", { x: 35, y: 37, class: "caption" }, caption(node))];
  const letters = [...shorten(name, 30)], half = Math.ceil(letters.length / 2);
  // The break comes after a separator, if one is near enough to the middle.
  const after = letters.findLastIndex((letter, i) => i < 15 && letters.length - i <= 16 && ".:-_/ ".includes(letter)) + 1;
  const cut = after && after < letters.length ? after : half;
  return [letters.slice(0, cut), letters.slice(cut)].map((line, i) => svg("text", { x: 35, y: 21 + 14 * i, class: "title long" }, line.join("")));
}

/** @param {string} id @param {View.MapNode} node @param {Slot} slot @param {string} look @param {string} href */
function drawNode(id, node, slot, look, href) {
  const holes = [...new Set(node.holes?.map(problemLabel))];
  const flag = holes.join(", ");
  const hidden = node.hidden ? `+${count(node.hidden)} hidden` : "";
  const label = [`${node.kind} ${visible(exchangeName(node.name))}`, caption(node), ...holes, node.reason && visible(node.reason), hidden].filter(Boolean).join(", ");
  return svg("a", { "data-key": id, href: node.missing ? undefined : href, class: `node ${node.kind} ${node.missing ? "missing" : ""} ${look}`, "aria-label": label },
    svg("title", {}, label),
    svg("g", { transform: `translate(${leftOf(slot)} ${slot.y - NODE_HEIGHT / 2})` },
      svg("rect", { width: NODE_WIDTH, height: NODE_HEIGHT, rx: node.kind === "exchange" ? NODE_HEIGHT / 2 : 8 }),
      icon(node.kind, { x: 11, y: 15, width: 18, height: 18 }),
      nodeText(node),
      hidden && svg("text", { class: "hidden", x: NODE_WIDTH - 14, y: NODE_HEIGHT + 4 }, hidden),
      flag && svg("g", { class: "flag", transform: `translate(${NODE_WIDTH - 20 - flag.length * 6} -9)` },
        svg("rect", { width: 14 + flag.length * 6, height: 17, rx: 8.5 }), svg("text", { x: 7 + flag.length * 3, y: 12 }, flag))));
}

/** @param {Edge} edge */
function captionOf({ kind, labels, unlisted }) {
  if (kind === "link") return "";
  if (kind !== "binding") return kind.replace("-", " ");
  const more = labels.length - 1 + unlisted;
  return more > 0 ? `${shorten(labels[0], 8)} +${count(more)}` : shorten(labels[0] ?? "", 12);
}

/** @param {{id: string, edge: Edge, backwards: boolean, slots: Slot[]}} route @param {Graph} graph @param {string} look */
function drawEdge({ id, edge, backwards, slots }, { edges }, look) {
  const first = slots[0], last = slots[slots.length - 1];
  // A second edge between the same two nodes runs beside the first.
  const offset = backwards || (edge.kind !== "binding" && edges.has(edgeID(edge.from, edge.to, "binding"))) ? 12 : 0;
  const start = leftOf(first) + NODE_WIDTH, end = leftOf(last);
  // The label stands at the end where fewer edges meet, and the edge bends at the other.
  const atStart = first.right.length < last.left.length;
  let path = `M${start + (backwards ? ARROW : 0)} ${first.y + offset}`;
  slots.slice(1).forEach((slot, i) => {
    const x = leftOf(slot), bend = atStart ? x - BEND - ARROW : x - COLUMN_GAP + (backwards ? ARROW : 0);
    path += `H${bend}C${bend + BEND * 0.7} ${slots[i].y + offset} ${bend + BEND * 0.3} ${slot.y + offset} ${bend + BEND} ${slot.y + offset}`;
    path += `H${slot === last ? x - (backwards ? 0 : ARROW) : x + NODE_WIDTH}`;
  });
  let arrow = backwards ? `M${start} ${first.y + offset}l${ARROW} -4v8z` : `M${end} ${last.y + offset}l-${ARROW} -4v8z`;
  let [x, y, anchor] = atStart ? [start + 8, first.y, "start"] : [end - 10, last.y, "end"];
  y += offset + (offset ? 15 : -6);
  if (first === last) {
    [x, y, anchor] = [end + 36, first.y + NODE_HEIGHT / 2, "start"];
    [path, arrow] = [`M${x + 30} ${y}c0 17 -30 17 -30 ${ARROW}`, `M${x} ${y}l-4 ${ARROW}h8z`];
    [x, y] = [x + 36, y + 12];
  }
  return {
    line: svg("g", { "data-key": id, class: `edge ${edge.kind} ${look}` }, svg("path", { class: "line", d: path }), svg("path", { class: "arrow", d: arrow })),
    label: svg("text", { "data-key": id, class: `label ${edge.kind} ${look}`, x, y, "text-anchor": anchor }, captionOf(edge), svg("title", {}, edge.labels.slice(0, 20).join("\n"))),
  };
}

/** @param {Graph} graph @param {(id: string) => string} lookOf The class of a node or an edge. @param {(node: View.MapNode) => string} linkOf */
export function draw(graph, lookOf, linkOf) {
  const { slots, routes, width, height } = layout(graph);
  const edges = routes.map((route) => drawEdge(route, graph, lookOf(route.id)));
  // In the order of reading, which is also that of the Tab key.
  const nodes = [...slots].sort(([, a], [, b]) => a.column - b.column || a.y - b.y)
    .map(([id, slot]) => drawNode(id, /** @type {View.MapNode} */ (graph.nodes.get(id)), slot, lookOf(id), linkOf(/** @type {View.MapNode} */ (graph.nodes.get(id)))));
  return {
    width,
    picture: svg("svg", { viewBox: `0 0 ${width} ${height}`, role: "group", "aria-label": "Exchanges and queues" },
      svg("g", {}, edges.map(({ line }) => line)), svg("g", {}, edges.map(({ label }) => label)), svg("g", {}, nodes)),
  };
}
