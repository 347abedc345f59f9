import { exchangeID, get, route } from "../lib/api.js";
import { h, render } from "../lib/dom.js";
import { go, linkTo } from "../lib/links.js";
import { live } from "../lib/live.js";
import { draw } from "../map/draw.js";
import { graphOf, lightsOf, nodeID, placeAfter } from "../map/graph.js";
import { tracer } from "../map/tracer.js";
import { form, nameInput } from "../ui/form.js";
import { empty, linkButton, objectLink, pageHead } from "../ui/parts.js";

/** More nodes than this cannot be read as one picture. */
const MAX_NODES = 60;

/** @typedef {{kind: View.Kind, name: string}} Focus */

/** The exchange that is not fed by others and has the most edges. @param {View.Map} map @returns {Focus | undefined} */
function busiest({ nodes, edges }) {
  const weights = (nodes ?? []).map((node, i) => ({ node, weight: (edges ?? []).reduce((sum, { from, to }) => sum + Number(from === i) - Number(to === i), 0) }));
  return weights.filter(({ node }) => node.kind === "exchange" && !node.missing).sort((a, b) => b.weight - a.weight)[0]?.node ?? nodes?.[0];
}

/** @param {Page} page */
export function mapPage(page) {
  const { vhost, params } = page;
  const kind = params.has("queue") ? "queue" : "exchange";
  /** @type {Focus | undefined} */
  let focus = params.has(kind) ? { kind, name: params.get(kind) ?? "" } : undefined;
  /** @type {{steps: View.Step[], taken: number}} */
  let trace = { steps: [], taken: 0 };
  /** @type {string | undefined} */
  let revealed;
  const about = h("span");

  /** @type {(signal: AbortSignal) => Promise<View.Map>} */
  const read = (signal) => get(route`routing/${vhost}`, { limit: MAX_NODES, ...(focus && { [focus.kind]: exchangeID(focus.name) }) }, signal);

  /** @param {AbortSignal} signal */
  async function load(signal) {
    const map = await read(signal);
    const start = busiest(map);
    if (start?.kind === "exchange") tracing.suggest(start.name);
    if (focus || !map.truncated) return map;
    focus = start;
    return read(signal);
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

  /** @param {View.Map} map */
  function view(map) {
    render(about, !focus ? "How messages get from exchanges to queues. Choose one to see only its neighbourhood." : [
      `The neighbourhood of the ${focus.kind} `, objectLink(vhost, focus.kind, focus.name), map.truncated ? `, as far as the ${MAX_NODES} nearest. ` : ". ",
      params.has(kind) ? h("a", { href: linkTo("map", vhost) }, "Show everything") : "The whole is too large for one picture.",
    ]);
    const graph = graphOf(map, trace.steps), lights = lightsOf(trace.steps.slice(0, trace.taken));
    if (!graph.nodes.size) {
      return empty("map", "Nothing to draw yet", "Exchanges, queues and the bindings between them will show here.", linkButton("Queues", linkTo("queues", vhost), "queue"));
    }
    const centre = focus && nodeID(focus.kind, focus.name);
    const { width, picture } = draw(graph,
      (id) => `${lights.get(id) ?? (trace.steps.length ? "dim" : "")} ${id === centre ? "centre" : ""}`,
      (node) => linkTo("map", vhost, { [node.kind]: node.name }));
    canvas.style.setProperty("--natural-width", `${width}px`);
    const reached = trace.steps[trace.taken - 1];
    queueMicrotask(() => reveal(reached ? placeAfter(reached) : centre));
    return picture;
  }

  const search = nameInput(vhost, () => ["exchange", "queue"], { name: "focus", required: true, placeholder: "Exchange or queue", "aria-label": "Exchange or queue to show" });
  async function jump() {
    const name = search.input.value;
    const isExchange = await get(route`exchanges/${vhost}/${name}`).then(() => true, () => false);
    go(linkTo("map", vhost, { [isExchange ? "exchange" : "queue"]: name }));
  }

  const tracing = tracer(page, (steps, taken) => ((trace = { steps, taken }), region.redraw()));
  const region = live(page.signal, load, view, { everyMs: 5000 });
  const canvas = h("div", { class: "canvas" }, region.node);
  return [
    pageHead("Routing map", about, form(jump, { class: "joined" }, search.node, h("button", { class: "button" }, "Show"))),
    h("div", { class: "map" },
      h("section", { class: "card" }, canvas,
        h("footer", { class: "key" }, ["binding", "alternate", "dead-letter"].map((edge) => h("span", { class: edge }, edge.replace("-", " "))))),
      tracing.node),
  ];
}
