// Lays a graph out in columns, so that messages flow from left to right. It is the usual layered
// method: turn the edges that close a cycle, rank by longest path, give each long edge a waypoint in
// every column that it crosses, then move each slot towards its neighbours.

/** @import { Graph } from "./graph.js" */

export const NODE_WIDTH = 144, NODE_HEIGHT = 48, COLUMN_GAP = 112;
const MARGIN = 22, ROW_GAP = 18, PART_GAP = 36, SWEEPS = 6;

/** A node, or an edge's waypoint. y is its middle. @typedef {{column: number, y: number, height: number, left: Slot[], right: Slot[]}} Slot */

/** @param {number} height @param {number} [column] @returns {Slot} */
const newSlot = (height, column = 0) => ({ column, y: 0, height, left: [], right: [] });

/** @param {Slot} slot */
export const leftOf = (slot) => MARGIN + slot.column * (NODE_WIDTH + COLUMN_GAP);

/** @param {number[]} numbers */
const mean = (numbers) => numbers.reduce((sum, n) => sum + n, 0) / numbers.length;

/** Orders the nodes so that only edges which close a cycle lead backwards. @param {Graph} graph */
function flowOrder({ nodes, edges }) {
  const leaving = Map.groupBy(edges.values(), (edge) => edge.from);
  const fed = new Set([...edges.values()].map((edge) => edge.to));
  const seen = new Set();
  /** @type {string[]} */
  const finished = [];
  /** @param {string} id */
  function visit(id) {
    if (seen.has(id)) return;
    seen.add(id);
    leaving.get(id)?.forEach((edge) => visit(edge.to));
    finished.push(id);
  }
  // A cycle is entered at the node with most ways out, which is likely where messages come in.
  const ways = (/** @type {string} */ id) => leaving.get(id)?.length ?? 0;
  [...nodes.keys()].sort((a, b) => Number(fed.has(a)) - Number(fed.has(b)) || ways(b) - ways(a)).forEach(visit);
  return finished.reverse();
}

/** Splits the slots into the parts that hang together, the largest first. @param {Iterable<Slot>} slots */
function partsOf(slots) {
  const seen = new Set();
  /** @type {Slot[][]} */
  const parts = [];
  for (const start of slots) {
    if (seen.has(start)) continue;
    const part = new Set([start]);
    for (const slot of part) for (const next of [...slot.left, ...slot.right]) part.add(next);
    part.forEach((slot) => seen.add(slot));
    parts.push([...part]);
  }
  return parts.sort((a, b) => b.length - a.length);
}

/** Puts each slot as near to its y as it can be. Those that would overlap move as one block. @param {Slot[]} column */
function spread(column) {
  /** @type {{slots: Slot[], top: number, height: number}[]} */
  const blocks = [];
  for (const slot of column.sort((a, b) => a.y - b.y)) {
    let block = { slots: [slot], top: slot.y - slot.height / 2, height: slot.height + ROW_GAP };
    for (let above; (above = blocks.at(-1)) && above.top + above.height > block.top; blocks.pop()) {
      const slots = [...above.slots, ...block.slots];
      const top = (above.top * above.slots.length + (block.top - above.height) * block.slots.length) / slots.length;
      block = { slots, top, height: above.height + block.height };
    }
    blocks.push(block);
  }
  for (let { slots, top } of blocks) {
    for (const slot of slots) {
      slot.y = top + slot.height / 2;
      top += slot.height + ROW_GAP;
    }
  }
}

/** Returns where the part ends. @param {Slot[]} part @param {number} top */
function arrange(part, top) {
  const columns = [...Map.groupBy(part, (slot) => slot.column).values()].sort((a, b) => a[0].column - b[0].column);
  for (let sweep = 0; sweep <= SWEEPS; sweep++) {
    for (const column of sweep % 2 ? columns.toReversed() : columns) {
      for (const slot of column) {
        const neighbours = sweep % 2 ? slot.right : slot.left;
        if (neighbours.length) slot.y = mean(neighbours.map(({ y }) => y));
      }
      spread(column);
    }
  }
  const shift = top - part.reduce((least, slot) => Math.min(least, slot.y - slot.height / 2), Infinity);
  for (const slot of part) slot.y += shift;
  return part.reduce((most, slot) => Math.max(most, slot.y + slot.height / 2), 0);
}

/** @param {Graph} graph */
export function layout(graph) {
  const order = new Map(flowOrder(graph).map((id, i) => [id, i]));
  const slots = new Map([...graph.nodes.keys()].map((id) => [id, newSlot(NODE_HEIGHT)]));
  const routes = [...graph.edges].map(([id, edge]) => {
    const [from, to] = [edge.from, edge.to].map((end) => ({ place: order.get(end) ?? 0, slot: /** @type {Slot} */ (slots.get(end)) }));
    const backwards = to.place < from.place;
    return { id, edge, backwards, place: Math.min(from.place, to.place), slots: backwards ? [to.slot, from.slot] : [from.slot, to.slot] };
  });
  const between = routes.filter(({ edge }) => edge.from !== edge.to);
  for (const { slots: [left, right] } of between.toSorted((a, b) => a.place - b.place)) right.column = Math.max(right.column, left.column + 1);
  for (const route of between) {
    const [left, right] = route.slots;
    const waypoints = Array.from({ length: right.column - left.column - 1 }, (_, i) => newSlot(0, left.column + 1 + i));
    route.slots = [left, ...waypoints, right];
    route.slots.reduce((before, slot) => (before.right.push(slot), slot.left.push(before), slot));
  }

  const parts = partsOf(slots.values());
  const columns = Math.max(0, ...[...slots.values()].map((slot) => slot.column)) + 1;
  let top = MARGIN;
  for (const part of parts) if (part.length > 1) top = arrange(part, top) + PART_GAP;
  // What is joined to nothing fills rows at the end.
  const alone = parts.filter((part) => part.length === 1).flat();
  const across = Math.max(columns, Math.min(alone.length, 3));
  alone.forEach((slot, i) => Object.assign(slot, { column: i % across, y: top + NODE_HEIGHT / 2 + Math.floor(i / across) * (NODE_HEIGHT + ROW_GAP) }));
  const bottom = parts.flat().reduce((most, slot) => Math.max(most, slot.y + slot.height / 2), 0);
  return { slots, routes, width: 2 * MARGIN + across * (NODE_WIDTH + COLUMN_GAP) - COLUMN_GAP, height: bottom + MARGIN };
}
