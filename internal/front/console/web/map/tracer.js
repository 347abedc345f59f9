// Asks the broker where a message would go, and tells the answer step by step. Nothing is published.
import { exchangeID, parseJSON, reasonOf, route, send } from "../lib/api.js";
import { h, render } from "../lib/dom.js";
import { count, exchangeName, plural } from "../lib/format.js";
import { remember } from "../lib/links.js";
import { afterTyping, onlyLatest } from "../lib/signals.js";
import { tableEditor } from "../ui/editor.js";
import { field, form, input, nameInput } from "../ui/form.js";
import { card, code, muted, named, notice } from "../ui/parts.js";

const MAX_STEPS = 60, STEP_MS = 500, WHOLE_TRACE_MS = 4000;

/** @param {View.Step} step @returns {Child} */
function sentence({ exchange, event, key, destination, to_exchange }) {
  const [from, to] = [exchange, destination].map((name) => h("strong", {}, named(exchangeName(name))));
  switch (event) {
    case "match": return [from, key ? [" matches ", code(key), " and sends it to "] : " sends it to ", to_exchange ? "the exchange " : "the queue ", to];
    case "no-match": return ["No binding of ", from, " matches"];
    case "dead-end": return ["What matched at ", from, " leads to no queue"];
    case "alternate": return [from, " hands it to its alternate, ", to];
    case "missing-alternate": return ["The alternate of ", from, ", ", to, ", does not exist"];
    case "loop": return [to, " has had it already, so the loop ends here"];
  }
}

/** @param {View.Explanation} explanation */
function verdict({ outcome, queues }) {
  if (outcome === "routed") return notice("good", "It reaches ", queues?.length === 1 ? h("strong", {}, named(queues[0])) : plural(queues?.length ?? 0, "queue"), ".");
  return notice("bad", "It reaches no queue", { "unroutable": ".", "missing-alternate": ": an alternate is missing.", "loop": ": the alternates form a loop." }[outcome]);
}

/** @param {URLSearchParams} params */
function headersIn(params) {
  try {
    return /** @type {View.Table} */ (Object(parseJSON(params.get("headers") ?? "{}")));
  } catch {
    return {}; // the address was cut short or mistyped
  }
}

/** @param {Page} page @param {(steps: View.Step[], taken: number) => unknown} show */
export function tracer(page, show) {
  const { vhost, params } = page;
  const exchange = nameInput(vhost, () => ["exchange"], { name: "exchange", value: params.get("from") ?? params.get("exchange") ?? "", placeholder: "(default)" });
  const key = input({ name: "key", value: params.get("key") ?? "", class: "mono" });
  const headers = tableEditor("Headers", [], headersIn(params));
  const result = h("div", { class: "trace fields" }, muted("Type a routing key, and its path lights up. Nothing is published."));
  const nextTrace = onlyLatest(page.signal);
  let timer = 0;

  /** @param {View.Explanation} explanation @param {number} taken @param {boolean} playing */
  function tell(explanation, taken, playing) {
    clearTimeout(timer);
    if (page.signal.aborted) return;
    const all = explanation.steps ?? [], steps = all.slice(0, MAX_STEPS);
    render(result,
      h("div", { role: "status" }, verdict(explanation)),
      h("ol", {}, steps.map((step, i) => h("li", { class: i < taken ? `taken ${step.event}` : "" },
        h("button", { type: "button", "aria-current": i + 1 === taken ? "step" : undefined, onclick: () => tell(explanation, i + 1, false) }, sentence(step))))),
      all.length > steps.length && muted(`and ${count(all.length - steps.length)} more steps`));
    show(steps, taken);
    if (playing && taken < steps.length) timer = setTimeout(() => tell(explanation, taken + 1, true), Math.min(STEP_MS, WHOLE_TRACE_MS / steps.length));
  }

  async function trace() {
    const signal = nextTrace();
    try {
      const probe = { routing_key: key.value, headers: headers.value() };
      remember(page, { from: exchangeID(exchange.input.value), key: key.value, headers: Object.keys(probe.headers).length && JSON.stringify(probe.headers) });
      /** @type {View.Explanation} */
      const explanation = await send("POST", route`exchanges/${vhost}/${exchangeID(exchange.input.value)}/explain`, probe, signal);
      const still = matchMedia("(prefers-reduced-motion: reduce)").matches;
      if (!signal.aborted) tell(explanation, still ? Math.min(MAX_STEPS, explanation.steps?.length ?? 0) : 1, true);
    } catch (error) {
      if (signal.aborted) return;
      clearTimeout(timer);
      render(result, h("div", { role: "status" }, notice("warn", named(reasonOf(error)))));
      show([], 0);
    }
  }

  if (params.has("key") || params.has("from")) trace();
  return {
    node: card("Trace a message", null, form(trace, { class: "padded fields", oninput: afterTyping(page.signal, trace) },
      field("Exchange", exchange.node), field("Routing key", key), headers.node, h("button", { class: "button primary" }, "Trace"), result)),
    /** Offers an exchange to start from, unless one was chosen. @param {string} name */
    suggest(name) {
      if (!["from", "key", "exchange"].some((param) => params.has(param)) && document.activeElement !== exchange.input) exchange.input.value ||= name;
    },
  };
}
