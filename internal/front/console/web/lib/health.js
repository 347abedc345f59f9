// Asks the broker who the user is, every few seconds. That one question tells whether the broker
// answers, whether it has a leader, and whether the session is still the same user's.
import { Refusal, get, reasonOf, route, session } from "./api.js";
import { onlyLatest, within } from "./signals.js";

const BEAT_MS = 2000, PATIENCE_MS = 5000, SURVEY_MS = 15_000;

/**
 * @typedef {object} Trouble
 * @property {number} since
 * @property {string} reason
 * @property {boolean} leaderless The node answers, and says that no leader serves.
 * @property {View.Cluster} [cluster] As that node sees it.
 * @property {boolean} [anonymous] It shows the cluster only after a login.
 */

/** Why the broker cannot be used now. @type {Trouble | undefined} */
export let trouble;

/** Fires "lost" when trouble begins, "back" when it ends, and "news" whenever more is known. */
export const health = new EventTarget();

const otherTabs = new BroadcastChannel(`cloakroom ${location.pathname}`);
const nextBeat = onlyLatest();
let timer = 0, asking = false;
/** @type {View.Whoami | undefined} */
let user;
/** @type {(user: View.Whoami | undefined, signal: AbortSignal) => Promise<void>} */
let onUser;

/** @param {Trouble | undefined} next */
function report(next) {
  const changed = !trouble !== !next;
  trouble = next;
  if (changed) health.dispatchEvent(new Event(next ? "lost" : "back"));
  health.dispatchEvent(new Event("news"));
}

/** @param {unknown} error @param {number} status */
const is = (error, status) => error instanceof Refusal && error.status === status;

/** @param {AbortSignal} signal @returns {Promise<View.Whoami | undefined>} */
const whoami = (signal) => get(route`whoami`, {}, within(signal, PATIENCE_MS)).catch((error) => (is(error, 401) ? undefined : Promise.reject(error)));

/** @param {unknown} error @param {number} askedAt @param {AbortSignal} signal */
async function diagnose(error, askedAt, signal) {
  const known = { since: trouble?.since ?? askedAt, reason: reasonOf(error), leaderless: is(error, 503) };
  report(known.leaderless ? { ...trouble, ...known } : known);
  if (!known.leaderless) return;
  const survey = await get(route`cluster`, {}, within(signal, SURVEY_MS))
    .then((/** @type {View.Cluster} */ cluster) => ({ cluster }), (refusal) => ({ anonymous: is(refusal, 401) }));
  if (!signal.aborted) report({ ...known, ...survey });
}

/** Asks at once, in place of any question that is under way. */
async function checkHealth() {
  clearTimeout(timer);
  const signal = nextBeat(), askedAt = Date.now();
  asking = true;
  try {
    user = await whoami(signal);
    if (!signal.aborted) report(undefined);
    if (!signal.aborted) await onUser(user, within(signal, PATIENCE_MS));
  } catch (error) {
    if (!signal.aborted) await diagnose(error, askedAt, signal);
  }
  if (signal.aborted) return;
  asking = false;
  if (user || trouble) timer = setTimeout(() => document.hidden || checkHealth(), BEAT_MS);
}

/** The browser's other tabs share the cookie. */
export const tellOtherTabs = () => otherTabs.postMessage("changed");

/** Call it after a login or a logout. */
export function sessionChanged() {
  tellOtherTabs();
  return checkHealth();
}

/**
 * Comes before a change. A node that hangs would carry a request out whenever it woke, long after
 * its user had given up, so none is sent to a node that does not answer this.
 * @param {AbortSignal} signal
 */
export async function beforeChange(signal) {
  const meant = user?.name;
  const now = await whoami(signal).catch((error) => Promise.reject(new Error(`Nothing was sent. ${reasonOf(error)}`)));
  if (now?.name !== meant) throw new Error("Nothing was sent: the session has ended.");
}

/** @param {typeof onUser} listener Is told who is logged in, at each answer. */
export function watchHealth(listener) {
  onUser = listener;
  otherTabs.addEventListener("message", checkHealth);
  session.addEventListener("refused", () => asking || checkHealth());
  document.addEventListener("visibilitychange", () => document.hidden || checkHealth());
  checkHealth();
}
