const whole = new Intl.NumberFormat("en");
const short = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const timeOfDay = new Intl.DateTimeFormat(undefined, { timeStyle: "medium", hourCycle: "h23" });
const dayAndTime = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium", hourCycle: "h23" });

/** @param {number} n */
export const count = (n) => whole.format(n);

/** @param {number} n */
export const compact = (n) => short.format(n);

/** @param {number} n @param {string} one @param {string} [many] */
export const plural = (n, one, many = one + "s") => `${count(n)} ${n === 1 ? one : many}`;

/** @param {number} perSecond */
export const rate = (perSecond) => `${compact(Math.round(perSecond * 10) / 10)}/s`;

/** @param {number} ms */
export const millis = (ms) => `${compact(Math.round(ms * 100) / 100)} ms`;

/** @param {number} n */
export function bytes(n) {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(1, n)) / 10));
  const scaled = n / 1024 ** power;
  return `${scaled.toFixed(power && scaled < 100 ? 1 : 0)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

/** @param {number} ms */
export function duration(ms) {
  const seconds = Math.max(0, Math.round(ms / 1000));
  if (seconds < 120) return `${seconds} s`;
  if (seconds < 2 * 3600) return `${Math.round(seconds / 60)} min`;
  return seconds < 2 * 86400 ? `${Math.round(seconds / 3600)} h` : `${count(Math.round(seconds / 86400))} d`;
}

/** A sender can give any number as a time. @param {View.Value | undefined} at Unix milliseconds @returns {at is number} */
export const isTime = (at) => typeof at === "number" && !Number.isNaN(new Date(at).getTime());

/** @param {number} at */
export const relative = (at) => (at > Date.now() + 1000 ? `in ${duration(at - Date.now())}` : `${duration(Date.now() - at)} ago`);

/** @param {number} at */
export const clock = (at) => timeOfDay.format(at);

/** @param {View.Value} at */
export const moment = (at) => (isTime(at) ? dayAndTime.format(at) : valueText(at));

/** Controls, spaces other than the plain one, and letters that draw nothing. Emoji need their joiners and selectors. */
const hiding = /[\p{Cc}\p{Z}\u2423\u2800]|(?<![\p{Emoji}\ufe0f])[\u200d\ufe0e\ufe0f]|(?![\u200d\ufe0e\ufe0f])\p{Default_Ignorable_Code_Point}/gu;

/** @param {string} character */
const spelt = (character) => character.split("").map((unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`).join("");

/** @param {string} spaces */
export const boxed = (spaces) => "\u2423".repeat(spaces.length);

/** Spells out the characters that would hide in a name or turn the text around it, and marks the spaces at its ends. @param {string} text */
export const visible = (text) => text.replace(hiding, (c) => (c === " " ? c : spelt(c))).replace(/^ +|(?<! ) +$/g, boxed);

/** @param {View.Value} value */
export const valueText = (value) => (typeof value === "string" ? value : JSON.stringify(value));

/** @param {string} name */
export const exchangeName = (name) => name || "(default)";

/** All that a queue holds. Its `messages` leaves out those that are not due. @param {View.Depth} depth */
export const stored = (depth) => depth.messages + depth.messages_deferred;
