// Single sign-on. The tab goes to the issuer, and comes back to this page with a code that only the broker trades for a token.
import { inquire } from "./api.js";
import { within } from "./signals.js";

const KEY = "cloakroom sign-on";
const PATIENCE_MS = 30_000;

/** @typedef {{url: string, state: string, verifier: string}} Begun */

const returnTo = () => location.origin + location.pathname;

/** @template T @param {object} body @returns {Promise<T>} */
const step = (body) => inquire("console/sign-on", { return_to: returnTo(), ...body }, within(new AbortController().signal, PATIENCE_MS));

export async function beginSignOn() {
  /** @type {Begun} */
  const { url, state, verifier } = await step({});
  sessionStorage.setItem(KEY, JSON.stringify({ state, verifier, hash: location.hash }));
  location.assign(url);
}

/** Resolves to whether the page was opened by a return from the issuer, and has made a session of it. */
export async function finishSignOn() {
  const query = new URLSearchParams(location.search);
  if (!query.has("state")) return false;
  /** @type {{state: string, verifier: string, hash: string} | null} */
  const begun = JSON.parse(sessionStorage.getItem(KEY) ?? "null");
  sessionStorage.removeItem(KEY);
  history.replaceState(history.state, "", returnTo() + (begun?.hash ?? ""));
  // Anyone can make a link with a code of their own, or with any text for an error.
  if (begun?.state !== query.get("state")) throw new Error("That sign-on did not begin in this tab. Try again.");
  const code = query.get("code");
  if (!code) throw new Error(`The issuer refused the sign-on: ${query.get("error_description") ?? query.get("error") ?? "it gave no code"}`);
  await step({ code, verifier: begun.verifier });
  return true;
}
