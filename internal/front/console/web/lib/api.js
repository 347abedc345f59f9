// The broker's HTTP API, under the session's cookie. URLs are relative, so a proxy may mount the console anywhere.

export class Refusal extends Error {
  /** @param {number} status 0 if there was no answer. @param {string} reason */
  constructor(status, reason) {
    super(reason);
    this.status = status;
  }
}

/** Whether asking again may help. @param {unknown} error */
export const isPassing = (error) => error instanceof Refusal && [0, 502, 503, 504].includes(error.status);

/** @param {unknown} error */
export const reasonOf = (error) => (error instanceof Error ? error.message : String(error));

/** Fires "ended" when the broker no longer honours the session. */
export const session = new EventTarget();

/**
 * A template tag that makes a route's URL. Each name gets a tilde, which the server takes off again:
 * without it the browser would read a queue named ".." as a step up.
 * @param {TemplateStringsArray} parts @param {...(string | number)} names
 */
export const route = (parts, ...names) => "console/api/" + String.raw(parts, ...names.map((name) => "~" + encodeURIComponent(name)));

/** The default exchange's name in a route. @param {string} name */
export const exchangeID = (name) => name || "amq.default";

/** Leaves out what is undefined. @param {Query} query */
export function queryText(query) {
  const text = String(new URLSearchParams(Object.entries(query).flatMap(([name, value]) => (value === undefined ? [] : [[name, String(value)]]))));
  return text && "?" + text;
}

/** Keeps every digit of a 64-bit integer. @param {string} text */
export function parseJSON(text) {
  if (!/\d{16}/.test(text)) return /** @type {unknown} */ (JSON.parse(text));
  return JSON.parse(text, (_, value, context) =>
    typeof value === "number" && Math.abs(value) > Number.MAX_SAFE_INTEGER && context && JSON.rawJSON ? JSON.rawJSON(context.source) : value);
}

/**
 * @template T
 * @param {string} method @param {string} url @param {object} [body] A Blob goes as it is, and all else as JSON. @param {AbortSignal} [signal]
 * @returns {Promise<T>}
 */
export async function send(method, url, body, signal) {
  let response, text;
  try {
    response = await fetch(url, { method, signal, body: body instanceof Blob ? body : JSON.stringify(body) });
    text = await response.text();
  } catch {
    throw new Refusal(0, "The broker does not answer.");
  }
  const answer = text && response.headers.get("Content-Type") === "application/json" ? parseJSON(text) : undefined;
  if (response.ok) return /** @type {T} */ (answer);
  if (response.status === 401 && url.startsWith(route``)) session.dispatchEvent(new Event("ended"));
  throw new Refusal(response.status, /** @type {{reason?: string} | undefined} */ (answer)?.reason ?? `The answer was HTTP ${response.status}.`);
}

/** @template T @param {string} url @param {Query} [query] @param {AbortSignal} [signal] @returns {Promise<T>} */
export const get = (url, query = {}, signal) => send("GET", url + queryText(query), undefined, signal);

/** Creates what PUT would otherwise replace without a word. @param {string} url @param {object} body */
export async function create(url, body) {
  const exists = await get(url).then(() => true, (error) => (error instanceof Refusal && error.status === 404 ? false : Promise.reject(error)));
  if (exists) throw new Error("That name is taken.");
  await send("PUT", url, body);
}

/** Only decides what to offer: the broker makes its own check. @param {View.Whoami} user @param {string} tag */
export const holds = (user, tag) => user.tags.includes(tag) || user.tags.includes("administrator");
