import { Refusal, isPassing } from "./api.js";
import { h, render } from "./dom.js";
import { health, trouble } from "./health.js";
import { onlyLatest, within } from "./signals.js";
import { failure, staleMark } from "../ui/parts.js";

const POLL_MS = 2000, SLOWEST_POLL_MS = 30_000;
/** An answer that is this much later than usual makes the one in view stale. */
const OVERDUE_MS = 5000;
const GIVE_UP_MS = 120_000;

/**
 * A region that shows what load returns, and keeps it fresh until the signal ends. When it cannot,
 * the last answer stays in view, marked with its time. It tries again by itself after any failure.
 * @template T
 * @param {AbortSignal} signal
 * @param {(signal: AbortSignal) => Promise<T>} load
 * @param {(data: T, stale: boolean) => Child} view Must return new nodes at each call.
 * @param {{everyMs?: number, paused?: () => boolean}} [options]
 */
export function live(signal, load, view, { everyMs = POLL_MS, paused = () => false } = {}) {
  const node = h("div", { class: "live", "aria-busy": true });
  /** @type {{data: T, at: number, tookMs: number} | undefined} */
  let last;
  /** Whether last answers a question that has changed since. */
  let superseded = false;
  let stale = false, waitMs = everyMs, timer = 0;
  const nextRequest = onlyLatest(signal);

  function redraw() {
    if (!last) return;
    const content = view(last.data, stale);
    node.classList.toggle("stale", stale);
    render(node, stale && !!content && staleMark(last.at), content);
  }

  function markStale() {
    stale = true;
    redraw();
  }

  /** During trouble, only the check of health asks. */
  function schedule() {
    clearTimeout(timer);
    node.removeAttribute("aria-busy");
    timer = setTimeout(() => (document.hidden || trouble || (last && !stale && paused()) ? schedule() : refresh()), waitMs);
  }

  /** @param {T} data @param {number} tookMs */
  function succeed(data, tookMs) {
    // Slow answers are asked for less often, so that a page cannot load the broker. One alone may be a hiccup.
    waitMs = Math.max(everyMs, Math.min(SLOWEST_POLL_MS, 4 * Math.min(tookMs, last?.tookMs ?? 0)));
    last = { data, at: Date.now(), tookMs };
    stale = superseded = false;
    redraw();
    schedule();
  }

  /** @param {unknown} error */
  function fail(error) {
    waitMs = Math.max(everyMs, POLL_MS);
    if (last && !superseded && isPassing(error)) {
      markStale();
    } else {
      last = undefined;
      node.classList.remove("stale");
      render(node, failure(error, reload));
    }
    schedule();
  }

  async function refresh() {
    if (signal.aborted) return;
    const mine = nextRequest(), start = performance.now();
    clearTimeout(timer);
    if (last && Date.now() - last.at > waitMs + OVERDUE_MS && !paused()) markStale(); // the tab was hidden, or the machine asleep
    timer = setTimeout(markStale, OVERDUE_MS + (last?.tookMs ?? 0));
    try {
      const data = await load(within(mine, GIVE_UP_MS));
      if (!mine.aborted) succeed(data, performance.now() - start);
    } catch (error) {
      if (!mine.aborted) fail(error);
    }
  }

  /** Loads at once, after an action or for a question that has changed. */
  function reload() {
    if (signal.aborted) return;
    superseded = true;
    node.setAttribute("aria-busy", "true");
    if (trouble) giveUp();
    else refresh();
  }

  /** A request that hangs would also hold one of the browser's few connections. */
  function giveUp() {
    nextRequest();
    fail(new Refusal(0, trouble?.reason ?? ""));
  }

  signal.addEventListener("abort", () => clearTimeout(timer));
  health.addEventListener("lost", giveUp, { signal });
  health.addEventListener("back", refresh, { signal });
  document.addEventListener("visibilitychange", () => document.hidden || trouble || paused() || refresh(), { signal });
  reload();
  return { node, reload, redraw };
}

/** The options of a region that loads only when it is told to, or has failed. */
export const once = { paused: () => true };
