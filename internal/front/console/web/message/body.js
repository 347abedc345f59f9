// A message's body as text: indented JSON, plain text, or a hex dump.
import { h, render } from "../lib/dom.js";
import { bytes } from "../lib/format.js";
import { muted, tabs } from "../ui/parts.js";

const HEX_BYTES = 2048, MAX_INDENT = 16;

/** @param {View.Message} message */
export const bodyBytes = ({ payload, payload_encoding }) =>
  payload_encoding === "base64" ? Uint8Array.from(atob(payload), (c) => c.charCodeAt(0)) : new TextEncoder().encode(payload);

/** @param {Uint8Array} data */
function hexDump(data) {
  const lines = [];
  for (let at = 0; at < data.length; at += 16) {
    const row = [...data.subarray(at, at + 16)];
    const digits = row.map((byte) => byte.toString(16).padStart(2, "0")).join(" ").padEnd(47);
    const letters = String.fromCharCode(...row.map((byte) => (byte >= 0x20 && byte < 0x7f ? byte : 0x2e)));
    lines.push(`${at.toString(16).padStart(4, "0")}  ${digits}  ${letters}`);
  }
  return lines.join("\n");
}

/**
 * Indents by tokens, without parsing. So numbers keep their digits, keys their order, and a body
 * that was cut short still reads well.
 * @param {string} text
 */
function indentJSON(text) {
  const tokens = text.match(/"(?:[^"\\]|\\[^])*"?|\{\s*\}|\[\s*\]|[{}[\],:]|[^\s{}[\],:"]+/g) ?? [];
  let depth = 0;
  const newline = () => "\n" + "  ".repeat(Math.max(0, Math.min(depth, MAX_INDENT)));
  return tokens.map((token, i) => {
    if (token === "{" || token === "[") return (depth++, token + newline());
    if (token === "}" || token === "]") return (depth--, newline() + token);
    if (token === ",") return token + newline();
    if (token === ":") return ": ";
    return h("span", { class: tokens[i + 1] === ":" ? "json-key" : token[0] === '"' ? "json-text" : "json-value" }, token);
  });
}

/** @param {View.Message} message @param {boolean} whole */
function isJSON({ payload, payload_encoding }, whole) {
  if (payload_encoding !== "string" || !/^\s*[{[]/.test(payload)) return false;
  try {
    return whole ? !!JSON.parse(payload) : /^\s*(\[\s*)?\{\s*"/.test(payload);
  } catch {
    return false;
  }
}

/** @param {View.Message} message */
export function bodyPreview(message) {
  if (message.body_dropped) return muted("The journal has freed this entry's blobs, to stay within its limit.");
  if (!message.payload_bytes) return muted("The body is empty.");
  const data = bodyBytes(message);
  if (!data.length) return muted("The blob store gave no preview.");
  /** @type {[string, Child][]} */
  const forms = [["hex", "Hex"]];
  if (message.payload_encoding === "string") forms.unshift(["text", "Text"]);
  if (isJSON(message, data.length === message.payload_bytes)) forms.unshift(["json", "JSON"]);
  const node = h("div", { class: "preview" });

  /** @param {string} form */
  function show(form) {
    const shown = form === "hex" ? data.subarray(0, HEX_BYTES) : data;
    render(node,
      forms.length > 1 && tabs("Form of the body", form, show, forms),
      h("pre", { tabindex: 0, class: form, "data-key": form }, form === "hex" ? hexDump(shown) : form === "json" ? indentJSON(message.payload) : message.payload),
      shown.length < message.payload_bytes && h("small", { class: "muted" }, `The first ${bytes(shown.length)} of ${bytes(message.payload_bytes)}.`));
  }
  show(forms[0][0]);
  return node;
}
