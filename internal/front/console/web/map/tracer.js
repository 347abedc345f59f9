// Asks the broker where a message would go, and tells the answer step by step. Nothing is published.
import { exchangeID, inquire, isPassing, parseJSON, reasonOf, route } from "../lib/api.js";
import { h, replace } from "../lib/dom.js";
import { count, exchangeName, plural } from "../lib/format.js";
import { remember } from "../lib/links.js";
import { live } from "../lib/live.js";
import { afterTyping, onlyLatest } from "../lib/signals.js";
import { rowsOf, tableEditor } from "../ui/editor.js";
import { field, form, input, nameInput } from "../ui/form.js";
import { card, code, muted, named, notice } from "../ui/parts.js";

const MAX_STEPS = 60, STEP_MS = 500, WHOLE_TRACE_MS = 4000;

/** @param {View.Step} step @returns {Child} */
function sentence({ exchange, event, key, destination, to_exchange, hashed_by }) {
  const [from, to] = [exchange, destination].map((name) => h("strong", {}, named(exchangeName(name))));
  if (hashed_by) return [from, " hashes the ", named(hashed_by), " and sends it to ", to_exchange ? "the exchange " : "the queue ", to];
  switch (event) {
    case "match": return [from, key ? [" matches ", code(key), " and sends it to "] : " sends it to ", to_exchange ? "the exchange " : "the queue ", to];
    case "no-match": return ["No binding of ", from, " matches"];
    case "dead-end": return ["What matched at ", from, " leads to no queue"];
    case "alternate": return [from, " hands it to its alternate, ", to];
    case "missing-alternate": return ["The alternate of ", from, ", ", to, ", does not exist"];
    case "loop": return [to, " has had it already, so the loop ends here"];
  }
}

const whyNoQueue = { "unroutable": ".", "missing-alternate": ": an alternate is missing.", "loop": ": the alternates form a loop.", "over-limit": ": matching it takes too many steps, and a publish is refused." };

/** @param {string[]} queues */
const reached = (queues) => (queues.length === 1 ? h("strong", {}, named(queues[0])) : plural(queues.length, "queue"));

/** @param {View.Explanation} explanation */
function verdict({ outcome, queues, internal, forbidden, full }) {
  if (internal) {
    return notice("bad", "A publish is refused: this exchange is internal. What another exchange passes to it goes to ", outcome === "routed" ? reached(queues) : "no queue", ".");
  }
  if (outcome !== "routed") return notice("bad", "It reaches no queue", whyNoQueue[outcome]);
  if (full) return notice("bad", "A publish is refused for now: there is no room in ", reached(full), ".");
  return notice(forbidden ? "warn" : "good", "It reaches ", reached(queues), forbidden ? ", but you may not publish to this exchange yourself." : ".");
}

/** @param {URLSearchParams} params */
function headersIn(params) {
  try {
    return /** @type {View.Table} */ (Object(parseJSON(params.get("headers") ?? "{}")));
  } catch {
    return {}; // the address was cut short or mistyped
  }
}

/** @typedef {{steps: View.Step[], taken: number, refused?: boolean}} Trace What the picture shows. */

/**
 * Plays the answer step by step, and keeps it up with the topology.
 * @param {AbortSignal} signal @param {(signal: AbortSignal) => Promise<View.Explanation>} explain @param {(trace: Trace) => unknown} show
 */
function player(signal, explain, show) {
  let taken = 0, timer = 0, playing = "";

  /** @param {number} step @param {number} [last] Goes on to this one by itself. */
  function goTo(step, last = step) {
    clearTimeout(timer);
    taken = step;
    if (step < last) timer = setTimeout(() => (goTo(step + 1, last), region.redraw()), Math.min(STEP_MS, WHOLE_TRACE_MS / last));
  }

  /** @param {View.Explanation | string} answer Or why there is none. @returns {Child} */
  function view(answer) {
    const all = typeof answer === "string" ? [] : answer.steps, steps = all.slice(0, MAX_STEPS);
    if (JSON.stringify(steps) !== playing) {
      playing = JSON.stringify(steps);
      goTo(matchMedia("(prefers-reduced-motion: reduce)").matches ? steps.length : 1, steps.length);
    }
    show({ steps, taken, refused: typeof answer !== "string" && answer.internal });
    if (typeof answer === "string") return h("div", { role: "status" }, notice("warn", named(answer)));
    return [
      h("div", { role: "status" }, verdict(answer)),
      h("ol", {}, steps.map((step, i) => h("li", { class: i < taken && !answer.internal ? `taken ${step.event}` : "" },
        h("button", { type: "button", "aria-current": i + 1 === taken ? "step" : undefined, onclick: () => (goTo(i + 1), region.redraw()) }, sentence(step))))),
      all.length > steps.length && muted(`and ${count(all.length - steps.length)} more steps`),
    ];
  }

  signal.addEventListener("abort", () => clearTimeout(timer));
  const region = live(signal, (signal) => explain(signal).catch((error) => (isPassing(error) ? Promise.reject(error) : reasonOf(error))), view);
  return region.node;
}

/** @param {Page} page @param {(trace: Trace) => unknown} show */
export function tracer(page, show) {
  const { vhost, params } = page;
  const exchange = nameInput(vhost, () => ["exchange"], { name: "exchange", value: params.get("from") ?? params.get("exchange") ?? "", placeholder: "(default)" });
  const key = input({ name: "key", value: params.get("key") ?? "", class: "mono" });
  const headers = tableEditor("Headers", [], rowsOf(headersIn(params)));
  // It is offered once a trace has met an exchange that hashes a property.
  const property = input({ name: "property", value: params.get("property") ?? "", class: "mono" });
  const propertyField = h("div", { hidden: !property.value }, field("Hashed property", property, "The message's id, correlation id, or timestamp in seconds."));
  const result = h("div", { class: "trace" }, muted("Type a routing key, and its path lights up. Nothing is published."));
  const nextTrace = onlyLatest(page.signal);

  /** @param {AbortSignal} signal @returns {Promise<View.Explanation>} */
  async function explain(signal) {
    const from = exchangeID(exchange.input.value), probe = { routing_key: key.value, headers: headers.value() };
    const { value } = property, timestamp = /^\d{1,15}$/.test(value) ? Number(value) : undefined;
    remember(page, { from, key: key.value, property: value, headers: Object.keys(probe.headers).length && JSON.stringify(probe.headers) });
    return inquire(route`exchanges/${vhost}/${from}/explain`, { ...probe, message_id: value, correlation_id: value, timestamp }, signal);
  }

  const trace = () => replace(result, player(nextTrace(), explain, (traced) => {
    if (traced.steps.some((step) => step.hashed_by?.startsWith("property "))) propertyField.hidden = false;
    show(traced);
  }));

  if (params.has("key") || params.has("from")) trace();
  return {
    node: card("Trace a message", null, form(trace, { class: "padded fields", oninput: afterTyping(page.signal, trace) },
      field("Exchange", exchange.node), field("Routing key", key), headers.node, propertyField, h("button", { class: "button primary" }, "Trace"), result)),
    /** Offers an exchange to start from, unless one was chosen. @param {string} name */
    suggest(name) {
      if (!["from", "key", "exchange"].some((param) => params.has(param)) && document.activeElement !== exchange.input) exchange.input.value ||= name;
    },
  };
}
