import { isPassing } from "./api.js";
import { h, render } from "./dom.js";
import { onlyLatest } from "./signals.js";
import { failure } from "../ui/parts.js";

const POLL_MS = 2000;

/**
 * A region that shows what load returns, and keeps it fresh until the signal ends. While the broker
 * is out of reach it keeps the last answer in view, and says so.
 * @template T
 * @param {AbortSignal} signal
 * @param {(signal: AbortSignal) => Promise<T>} load
 * @param {(data: T) => Child} view Must return new nodes at each call.
 * @param {{everyMs?: number, paused?: () => boolean}} [options]
 */
export function live(signal, load, view, { everyMs = POLL_MS, paused = () => false } = {}) {
  const node = h("div", { class: "live", "aria-busy": true });
  /** @type {{data: T} | undefined} */
  let last;
  const nextRequest = onlyLatest(signal);
  let timer = 0;

  const redraw = () => last && render(node, view(last.data));

  /** @param {number} tookMs A slow answer is asked for less often, so that a page cannot load the broker. */
  function schedule(tookMs) {
    timer = setTimeout(() => (document.hidden || (last && paused()) ? schedule(0) : refresh()), Math.max(everyMs, 4 * tookMs));
  }

  async function refresh() {
    clearTimeout(timer);
    const mine = nextRequest();
    const start = performance.now();
    try {
      const data = await load(mine);
      if (mine.aborted) return;
      last = { data };
      redraw();
      document.body.classList.remove("offline");
    } catch (error) {
      if (mine.aborted) return;
      if (last && isPassing(error)) {
        document.body.classList.add("offline");
      } else {
        last = undefined;
        render(node, failure(error, refresh));
      }
    }
    node.removeAttribute("aria-busy");
    schedule(performance.now() - start);
  }

  /** Loads at once, for a question that has changed. */
  function reload() {
    node.setAttribute("aria-busy", "true");
    return refresh();
  }

  signal.addEventListener("abort", () => clearTimeout(timer));
  refresh();
  return { node, reload, redraw };
}

/** The options of a region that loads only when it is told to. */
export const once = { paused: () => true };
