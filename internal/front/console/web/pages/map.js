import { exchangeID, get, rightsIn, route } from "../lib/api.js";
import { h, render } from "../lib/dom.js";
import { count } from "../lib/format.js";
import { linkTo } from "../lib/links.js";
import { live } from "../lib/live.js";
import { draw } from "../map/draw.js";
import { graphOf, lightsOf, nodeID, placeAfter } from "../map/graph.js";
import { mapSearch } from "../map/search.js";
import { tracer } from "../map/tracer.js";
import { empty, linkButton, objectLink, pageHead } from "../ui/parts.js";

/** More nodes than this cannot be read as one picture. */
const MAX_NODES = 60;

/** @import { Focus } from "../map/search.js" */

/** A link has no neighbourhood of its own. @param {View.MapNode} node @returns {node is View.MapNode & Focus} */
const isPlace = (node) => node.kind !== "link";

/** The exchange that is not fed by others and has the most edges. @param {View.Map} map @returns {Focus | undefined} */
function busiest({ nodes, edges }) {
  const weights = (nodes ?? []).flatMap((node, i) =>
    (isPlace(node) ? [{ node, weight: (edges ?? []).reduce((sum, { from, to }) => sum + Number(from === i) - Number(to === i), 0) }] : []));
  return weights.filter(({ node }) => node.kind === "exchange" && !node.missing).sort((a, b) => b.weight - a.weight)[0]?.node ?? nodes?.find(isPlace);
}

/** @param {Page} page */
export function mapPage(page) {
  const { vhost, params } = page;
  const kind = params.has("queue") ? "queue" : "exchange";
  /** @type {Focus | undefined} */
  const focus = params.has(kind) ? { kind, name: params.get(kind) ?? "" } : undefined;
  /** @type {import("../map/tracer.js").Trace} */
  let trace = { steps: [], taken: 0 };
  /** @type {string | undefined} */
  let revealed;
  const about = h("span");

  /** Another part of the map, with the same trace. @param {Focus} [to] */
  const linkOf = (to) => linkTo("map", vhost, {
    ...(to && { [to.kind]: to.name }), ...Object.fromEntries([...params].filter(([name]) => ["from", "key", "headers"].includes(name))),
  });

  /** @type {(signal: AbortSignal, around?: Focus) => Promise<View.Map>} */
  const read = (signal, around) => get(route`routing/${vhost}`, { limit: MAX_NODES, ...(around && { [around.kind]: exchangeID(around.name) }) }, signal);

  /** @param {AbortSignal} signal @returns {Promise<View.Map & {around?: Focus}>} */
  async function load(signal) {
    const [first, { permitted }] = await Promise.all([read(signal, focus), rightsIn(vhost, {}, signal)]);
    const map = { ...first, around: focus };
    tracing.node.hidden = !permitted;
    const start = busiest(map);
    if (start?.kind === "exchange") tracing.suggest(start.name);
    if (focus || !map.hidden) return map;
    const hub = map.nodes?.filter(isPlace).find((node) => !node.missing); // a map that is cut short begins with what has the most neighbours
    return read(signal, hub).then((near) => ({ ...near, around: hub }));
  }

  /** Scrolls the picture to a node, once, so that a refresh does not undo the user's own scrolling. @param {string | undefined} id */
  function reveal(id) {
    if (id === revealed) return;
    revealed = id;
    const box = [...canvas.querySelectorAll(".node")].find((node) => node.getAttribute("data-key") === id)?.getBoundingClientRect();
    const frame = canvas.getBoundingClientRect();
    if (!box || (box.left >= frame.left && box.right <= frame.right && box.top >= frame.top && box.bottom <= frame.bottom)) return;
    canvas.scrollBy(box.x - frame.x - (frame.width - box.width) / 2, box.y - frame.y - (frame.height - box.height) / 2);
  }

  /** @param {View.Map & {around?: Focus}} map */
  function view(map) {
    const { around } = map;
    render(about, !around ? "How messages get from exchanges to queues. Choose one to see only its neighbourhood." : [
      `The neighbourhood of the ${around.kind} `, objectLink(vhost, around.kind, around.name), map.hidden ? `: ${MAX_NODES} of its ${count(MAX_NODES + map.hidden)} objects. ` : ". ",
      focus ? h("a", { href: linkOf() }, "Show everything") : "The whole is too large for one picture.",
    ]);
    const graph = graphOf(map, trace.steps);
    const lights = trace.refused ? new Map([[nodeID("exchange", trace.steps[0]?.exchange), "fault"]]) : lightsOf(trace.steps.slice(0, trace.taken));
    if (!graph.nodes.size) {
      return empty("map", "Nothing to draw yet", "Exchanges, queues and the bindings between them will show here.", linkButton("Queues", linkTo("queues", vhost), "queue"));
    }
    const centre = around && nodeID(around.kind, around.name);
    const { width, picture } = draw(graph,
      (id) => `${lights.get(id) ?? (trace.steps.length ? "dim" : "")} ${id === centre ? "centre" : ""}`,
      (node) => (isPlace(node) ? linkOf(node) : linkTo("links", vhost)));
    canvas.style.setProperty("--natural-width", `${width}px`);
    const reached = trace.steps[trace.taken - 1];
    queueMicrotask(() => reveal(reached ? placeAfter(reached) : centre));
    return picture;
  }

  /** The picture is loaded again when the path changes, since the topology may have. @param {typeof trace} next */
  function retrace(next) {
    const rerouted = JSON.stringify(next.steps) !== JSON.stringify(trace.steps);
    trace = next;
    region.redraw();
    if (rerouted) region.reload();
  }

  const search = mapSearch(page, linkOf);
  const tracing = tracer(page, retrace);
  const region = live(page.signal, load, view, { everyMs: 5000 });
  const canvas = h("div", { class: "canvas" }, region.node);
  return [
    pageHead("Routing map", about, search.node),
    search.results,
    h("div", { class: "map" },
      h("section", { class: "card" }, canvas,
        h("footer", { class: "key" }, ["binding", "alternate", "dead-letter", "link"].map((edge) => h("span", { class: edge }, edge.replace("-", " "))))),
      tracing.node),
  ];
}
