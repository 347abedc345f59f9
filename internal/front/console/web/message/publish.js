import { exchangeID, route, send } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { exchangeName } from "../lib/format.js";
import { ask } from "../ui/dialog.js";
import { tableEditor } from "../ui/editor.js";
import { field, fieldRow, input } from "../ui/form.js";
import { named } from "../ui/parts.js";
import { messageHeaders } from "../ui/presets.js";

const PERSISTENT = 2;
/** How long a file's blob stays if the publish then fails. */
const UPLOAD_TTL = "5m";

/** @param {string} vhost @param {string} exchange @param {string | undefined} queue Is the routing key, if given. @param {() => unknown} after */
export function publish(vhost, exchange, queue, after) {
  const key = input({ name: "routing_key" });
  const body = h("textarea", { name: "payload", rows: 5, spellcheck: "false" });
  const file = h("input", { type: "file", name: "file" });
  file.addEventListener("change", () => (body.disabled = !!file.files?.length));
  const priority = input({ name: "priority", type: "number", min: 0, max: 255 });
  const texts = { type: "Type", content_type: "Content type", message_id: "Message id", correlation_id: "Correlation id", reply_to: "Reply to" };
  const inputs = Object.entries(texts).map(([name, label]) => ({ name, label, control: input({ name }) }));
  const table = tableEditor("Headers", messageHeaders);

  /** @param {AbortSignal} closed */
  async function act(closed) {
    const headers = table.value(), upload = file.files?.[0];
    if (upload?.size) {
      /** @type {{claim: string}} */
      const blob = await send("POST", route`blobs/${vhost}?ttl=` + UPLOAD_TTL, upload, closed);
      headers["x-claim"] = blob.claim;
    }
    /** @type {{routed: boolean}} */
    const answer = await send("POST", route`exchanges/${vhost}/${exchangeID(exchange)}/publish`, {
      routing_key: queue ?? key.value, payload: upload ? "" : body.value, payload_encoding: "string",
      properties: {
        delivery_mode: PERSISTENT, headers, priority: priority.value ? priority.valueAsNumber : undefined, content_type: upload?.type || undefined,
        ...Object.fromEntries(inputs.flatMap(({ name, control }) => (control.value ? [[name, control.value]] : []))),
      },
    });
    if (!answer.routed) throw new Error("No queue took the message. The routing map can show why.");
    return "The message was published.";
  }

  ask({
    title: ["Publish to ", named(queue ?? exchangeName(exchange))], verb: "Publish", act, after,
    body: [
      queue === undefined && field("Routing key", key),
      field("Body", body),
      field("Or a file of any size", file),
      table.node,
      h("details", {}, h("summary", {}, "Properties"), fieldRow(inputs.map(({ label, control }) => field(label, control)), field("Priority", priority))),
    ],
  });
}
