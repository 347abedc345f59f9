// Saving what someone else may have saved meanwhile. The broker refuses a save that names an old version.
import { Refusal, call, change } from "./api.js";

/** An object as it was read. The version of one that does not exist is empty. @template T @typedef {{value?: T, version: string}} Stored */

/** @template T @param {string} url @param {AbortSignal} [signal] @returns {Promise<Stored<T>>} */
export async function readStored(url, signal) {
  try {
    const { answer, headers } = await call("GET", url, { signal });
    return { value: /** @type {T} */ (answer), version: headers.get("ETag") ?? "*" };
  } catch (error) {
    if (error instanceof Refusal && error.status === 404) return { version: "" };
    throw error;
  }
}

/**
 * Changes an object unless its version is another by now, and reports whether it did.
 * @param {string} method @param {string} url @param {string} version @param {object | undefined} body @param {AbortSignal} signal
 */
export async function changeVersion(method, url, version, body, signal) {
  try {
    await change(method, url, { body, signal, headers: version ? { "If-Match": version } : { "If-None-Match": "*" } });
    return true;
  } catch (error) {
    if (error instanceof Refusal && error.status === 412) return false;
    throw error;
  }
}

/** Creates what PUT would otherwise replace without a word. @param {string} url @param {object} body @param {AbortSignal} signal */
export async function create(url, body, signal) {
  // Queues and exchanges have no versions, and the broker takes a second declaration of the same.
  const taken = (await readStored(url, signal)).version || !(await changeVersion("PUT", url, "", body, signal));
  if (taken) throw new Error("That name is taken.");
}

/**
 * Returns their fields, apart from those that this user has changed, added or removed.
 * @template T @param {Record<string, T>} base @param {Record<string, T>} mine @param {Record<string, T>} theirs
 * @returns {Record<string, T>}
 */
export function merge(base, mine, theirs) {
  const [before, own, other] = [base, mine, theirs].map((fields) => new Map(Object.entries(fields)));
  return Object.fromEntries([...new Set([...other.keys(), ...own.keys()])].flatMap((name) => {
    const value = (JSON.stringify(own.get(name)) === JSON.stringify(before.get(name)) ? other : own).get(name);
    return value === undefined ? [] : [[name, value]];
  }));
}
