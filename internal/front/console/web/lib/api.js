// The broker's HTTP API, under the session's cookie. URLs are relative, so a proxy may mount the console anywhere.

export class Refusal extends Error {
  /** @param {number} status 0 if there was no answer. @param {string} reason */
  constructor(status, reason) {
    super(reason);
    this.status = status;
  }
}

/** A change was sent, and nothing says whether it was made. */
export class Unanswered extends Error {}

/** Whether asking again may help. @param {unknown} error */
export const isPassing = (error) => error instanceof Refusal && [0, 503].includes(error.status);

/** @param {unknown} error */
export const reasonOf = (error) => (error instanceof Error ? error.message : String(error));

/** Fires "refused" when the broker does not honour the session. */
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

/** Returns the JSON of a good answer, and throws any other. @param {string} url @param {number} status @param {string | null} type @param {string} text */
export function answerOf(url, status, type, text) {
  const answer = text && type?.startsWith("application/json") ? parseJSON(text) : undefined;
  if (status < 300) return answer;
  if (status === 401 && url.startsWith(route``)) session.dispatchEvent(new Event("refused"));
  const reason = /** @type {{reason?: string} | undefined} */ (answer)?.reason;
  if (!reason && status >= 500) throw new Refusal(0, `The broker does not answer: a proxy gave HTTP ${status}.`);
  throw new Refusal(status, reason ?? `The answer was HTTP ${status}.`);
}

/** @typedef {{body?: object, signal?: AbortSignal, headers?: Record<string, string>}} Request A Blob goes as it is, and any other body as JSON. */

/** @param {string} method @param {string} url @param {Request} request */
export async function call(method, url, { body, signal, headers }) {
  let response, text;
  try {
    response = await fetch(url, { method, signal, headers, body: body instanceof Blob ? body : JSON.stringify(body) });
    text = await response.text();
  } catch {
    throw new Refusal(0, "The broker does not answer.");
  }
  return { answer: answerOf(url, response.status, response.headers.get("Content-Type"), text), headers: response.headers, text };
}

/** Is call for a request that changes something. @param {string} method @param {string} url @param {Request} request */
export async function change(method, url, request) {
  request.signal?.throwIfAborted();
  const id = crypto.getRandomValues(new Uint32Array(4)).join("-"); // by which the broker knows a resend of the browser's
  try {
    return await call(method, url, { ...request, headers: { ...request.headers, "Cloakroom-Change": id } });
  } catch (error) {
    if (!isPassing(error)) throw error;
    const cause = error instanceof Refusal && error.status ? `The broker said: ${error.message}.` : "It was sent, but no answer came.";
    throw new Unanswered(`This may or may not have taken effect. ${cause} Look before you repeat it.`);
  }
}

/** @template T @param {string} method @param {string} url @param {object} [body] @param {AbortSignal} [signal] @returns {Promise<T>} */
export const send = async (method, url, body, signal) => /** @type {T} */ ((await change(method, url, { body, signal })).answer);

/** @param {string} url @param {AbortSignal} signal @returns {Promise<void>} */
export const remove = (url, signal) => send("DELETE", url, undefined, signal);

/** @template T @param {string} url @param {Query} [query] @param {AbortSignal} [signal] @returns {Promise<T>} */
export const get = async (url, query = {}, signal) => /** @type {T} */ ((await call("GET", url + queryText(query), { signal })).answer);

/** A POST that can be repeated without harm. @template T @param {string} url @param {object} body @param {AbortSignal} [signal] @returns {Promise<T>} */
export const inquire = async (url, body, signal) => /** @type {T} */ ((await call("POST", url, { body, signal })).answer);

/** Only decides what to offer: the broker makes its own check. @param {View.Whoami} user @param {string} tag */
export const holds = (user, tag) => user.tags.includes(tag) || user.tags.includes("administrator");

/**
 * What the user's permission allows for each of these names. Only the broker can match its patterns.
 * @param {string} vhost @param {{queues?: string[], exchanges?: string[]}} names @param {AbortSignal} signal @returns {Promise<View.Rights>}
 */
export const rightsIn = (vhost, names, signal) => inquire(route`rights/${vhost}`, names, signal);

/** @param {Page} page @param {AbortSignal} signal */
export const maySetPolicies = async ({ user, vhost }, signal) =>
  holds(user, "administrator") || (holds(user, "policymaker") && (await rightsIn(vhost, {}, signal)).permitted);
