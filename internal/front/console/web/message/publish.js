import { exchangeID, reasonOf, route, send } from "../lib/api.js";
import { h, render } from "../lib/dom.js";
import { readChosen, upload } from "../lib/files.js";
import { bytes, count, exchangeName, plural, visible } from "../lib/format.js";
import { ask } from "../ui/dialog.js";
import { tableEditor } from "../ui/editor.js";
import { field, fieldRow, input } from "../ui/form.js";
import { muted, named } from "../ui/parts.js";
import { messageHeaders } from "../ui/presets.js";
import { FILE_NAME } from "./envelope.js";

const PERSISTENT = 2, MAX_NAMED = 5;
/** How long a file's blob stays if the publish then fails. */
const UPLOAD_TTL = "5m";

/** @type {Record<string, string>} */
const whyDropped = { "duplicate": "it is a duplicate of one with the same id", "expired": "it has expired", "over-limit": "it is over the length limit" };

/** Fails if no queue keeps the message, so that the dialog stays open. @param {View.Published} answer @returns {import("../ui/dialog.js").Outcome} */
function outcome({ routed, dropped = [], kept = 0 }) {
  if (!routed) throw new Error("No queue took the message, so it came back and was not stored. The routing map can show why.");
  if (!dropped.length) return "The message was published.";
  const causes = dropped.slice(0, MAX_NAMED).map(({ queue, reason, dead_lettered }) =>
    `${visible(queue)} ${dead_lettered ? "dead-lettered" : "dropped"} it: ${whyDropped[reason] ?? reason}.`);
  if (dropped.length > MAX_NAMED) causes.push(`So did ${count(dropped.length - MAX_NAMED)} more.`);
  if (!kept) throw new Error(["The message was not queued.", ...causes].join(" "));
  return { warning: [`The message entered only ${plural(kept, "queue")}.`, ...causes].join(" ") };
}

/** Returns the blob's claim. @param {string} vhost @param {File} file @param {HTMLElement} meter @param {AbortSignal} signal */
async function store(vhost, file, meter, signal) {
  const show = (/** @type {number} */ sent) => render(meter, h("progress", { value: sent, max: file.size, "aria-label": "Upload" }),
    muted(sent < file.size ? `Sent ${bytes(sent)} of ${bytes(file.size)}` : `Sent ${bytes(sent)}. The broker is storing it.`));
  show(0);
  try {
    return /** @type {{claim: string}} */ (await upload(route`blobs/${vhost}?ttl=` + UPLOAD_TTL, file, show, signal)).claim;
  } catch (error) {
    throw new Error(`Nothing was published. ${reasonOf(error)}`);
  } finally {
    render(meter);
  }
}

/** @param {string} vhost @param {string} exchange @param {string | undefined} queue Is the routing key, if given. @param {() => unknown} after */
export function publish(vhost, exchange, queue, after) {
  const key = input({ name: "routing_key" });
  const body = h("textarea", { name: "payload", rows: 5, spellcheck: "false" });
  const file = h("input", { type: "file", name: "file" }), meter = h("div");
  file.addEventListener("change", () => (body.disabled = !!file.files?.length));
  const priority = input({ name: "priority", type: "number", min: 0, max: 255 });
  const texts = { type: "Type", content_type: "Content type", message_id: "Message id", correlation_id: "Correlation id", reply_to: "Reply to" };
  const inputs = Object.entries(texts).map(([name, label]) => ({ name, label, control: input({ name }) }));
  const table = tableEditor("Headers", messageHeaders);

  /** @param {AbortSignal} signal */
  async function act(signal) {
    const headers = table.value(), chosen = file.files?.[0];
    if (body.disabled) await readChosen(file, 1);
    if (chosen) headers[FILE_NAME] ??= chosen.name;
    if (chosen?.size) headers["x-claim"] = await store(vhost, chosen, meter, signal);
    return outcome(await send("POST", route`exchanges/${vhost}/${exchangeID(exchange)}/publish`, {
      routing_key: queue ?? key.value, payload: chosen ? "" : body.value, payload_encoding: "string",
      properties: {
        delivery_mode: PERSISTENT, headers, priority: priority.value ? priority.valueAsNumber : undefined, content_type: chosen?.type || undefined,
        ...Object.fromEntries(inputs.flatMap(({ name, control }) => (control.value ? [[name, control.value]] : []))),
      },
    }, signal));
  }

  ask({
    title: ["Publish to ", named(queue ?? exchangeName(exchange))], verb: "Publish", act, after,
    body: [
      queue === undefined && field("Routing key", key),
      field("Body", body),
      field("Or a file of any size", file, `Its name goes in the header ${FILE_NAME}.`),
      meter,
      table.node,
      h("details", {}, h("summary", {}, "Properties"), fieldRow(inputs.map(({ label, control }) => field(label, control)), field("Priority", priority))),
    ],
  });
}
