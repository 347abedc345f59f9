// An editor for an AMQP table: headers, arguments or a policy's definition.
import { parseJSON } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { valueText } from "../lib/format.js";
import { input, select } from "./form.js";
import { button, iconButton } from "./parts.js";

/** @typedef {"text" | "number" | "flag" | "json"} ValueType */
/** @typedef {[name: string, type: ValueType, hint: string]} Preset */
/** @typedef {[name: string, type: ValueType, text: string]} Row As it was typed. */

/** @type {[ValueType, string][]} */
const types = [["text", "Text"], ["number", "Number"], ["flag", "True/false"], ["json", "JSON"]];

/** @param {View.Value} value @returns {ValueType} */
const typeOf = (value) => (typeof value === "string" ? "text" : typeof value === "number" ? "number" : typeof value === "boolean" ? "flag" : "json");

/** @param {string} name @param {string} type @param {string} text @returns {View.Value} */
function parse(name, type, text) {
  if (type === "text") return text;
  const [form, wanted] = { number: [/^-?\d/, "a number, such as 60000"], flag: [/^(true|false)$/, "true or false"] }[type] ?? [/./, "JSON"];
  try {
    if (text.trim().match(form)) return /** @type {View.Value} */ (parseJSON(text));
  } catch {
    // The parser's own words would not name the row.
  }
  throw new Error(`The value of ${name} must be ${wanted}.`);
}

/** @param {View.Table} table @returns {Row[]} */
export const rowsOf = (table) => Object.entries(table).map(([name, value]) => [name, typeOf(value), valueText(value)]);

/** @param {Row} row @returns {[string, View.Value][]} */
function entryOf([name, type, text]) {
  if (!name && text) throw new Error(`The value ${text} needs a name.`);
  return name ? [[name, parse(name, type, text)]] : [];
}

/** @param {string} legend @param {Preset[]} presets @param {Row[]} [initial] */
export function tableEditor(legend, presets, initial = []) {
  /** @type {Set<() => Row>} */
  const readers = new Set();
  const rows = h("div", { class: "rows" });
  const changed = () => rows.dispatchEvent(new Event("input", { bubbles: true }));

  /** @param {string} key @param {ValueType} kind @param {string} text */
  function addRow(key, kind, text) {
    const name = input({ value: key, placeholder: "Name", "aria-label": `${legend}: name`, oninput: followPreset });
    const value = input({ value: text, "aria-label": `${legend}: value` });
    const type = select("", types, kind);
    type.ariaLabel = `${legend}: type`;
    function followPreset() {
      const preset = presets.find(([known]) => known === name.value);
      value.placeholder = preset?.[2] ?? "Value";
      if (preset && !value.value) type.value = preset[1];
    }
    /** @returns {Row} */
    const read = () => [name.value, /** @type {ValueType} */ (type.value), value.value];
    const row = h("div", {}, name, value, type, iconButton("close", "Remove this row", () => {
      readers.delete(read);
      row.remove();
      add.focus();
      changed();
    }));
    followPreset();
    readers.add(read);
    rows.append(row);
    return key ? value : name;
  }

  const add = button("Add", () => addRow("", "text", "").focus(), { icon: "plus", kind: "small" });
  const known = select("", [["", "Add a known one…"], ...presets.map(([name]) => /** @type {[string, string]} */ ([name, name]))]);
  known.ariaLabel = `${legend}: add a known one`;
  known.addEventListener("change", () => {
    const preset = presets.find(([name]) => name === known.value);
    known.value = "";
    if (preset) addRow(preset[0], preset[1], preset[1] === "flag" ? "true" : "").focus();
    changed();
  });
  for (const row of initial) addRow(...row);
  const typed = () => [...readers].map((read) => read());

  return {
    node: h("fieldset", { class: "editor" }, h("legend", {}, legend), rows, h("div", { class: "actions" }, add, presets.length > 0 && known)),
    rows: typed,
    /** Throws if a row is not what its type says. @returns {View.Table} */
    value() {
      const entries = typed().flatMap(entryOf);
      const twice = entries.find(([name], i) => entries.findIndex(([other]) => other === name) < i);
      if (twice) throw new Error(`${twice[0]} is given twice.`);
      return Object.fromEntries(entries);
    },
  };
}
