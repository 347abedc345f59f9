// Keeps a window on the end of a journal. The API reads only forwards, by lookup id.
import { get } from "../lib/api.js";
import { GLIMPSE_BYTES } from "./rows.js";

const STEP = 25, MAX_PAGE = 200, MAX_KEPT = 500;
/** How often it checks that the entries in view are still in the journal. */
const RECHECK_MS = 1500;

/** @param {View.Message} entry */
const idOf = (entry) => entry.lookup_id ?? 0;

/** @param {string} url @param {string | undefined} tags */
export function follow(url, tags) {
  const view = {
    /** Newest first, with none left out between the first and the last. @type {View.Message[]} */
    entries: [],
    /** Whether the journal may have older entries than those. */
    older: false,
  };
  /** The lookup id up to which the journal has been read. */
  let seen = 0;
  let wanted = STEP, checkedAt = 0;

  /** @type {(after: number, limit: number, signal: AbortSignal) => Promise<View.JournalPage>} */
  const read = (after, limit, signal) => get(url, { after, limit, app_specific: tags, truncate: GLIMPSE_BYTES }, signal);

  /**
   * Returns at least n entries from just below a lookup id, or all that there are. It looks back over
   * a span that widens while the filter finds little, and narrows when a page cannot cover it.
   * @param {number} below @param {number} n @param {AbortSignal} signal
   */
  async function before(below, n, signal) {
    /** @type {View.Message[]} */
    const found = [];
    for (let span = n; found.length < n && below > 1; ) {
      const after = Math.max(0, below - 1 - span);
      const { messages, next } = await read(after, Math.min(span, MAX_PAGE), signal);
      if (next !== null && next < below - 1) {
        span = Math.ceil((below - 1 - after) / 3);
        continue;
      }
      found.push(...messages.filter((entry) => idOf(entry) < below).reverse());
      below = after + 1;
      span *= 4;
    }
    return { found, more: below > 1 };
  }

  /** Leaves out what a purge, retention or a get has removed. @param {View.Message[]} entries @param {AbortSignal} signal */
  async function remaining(entries, signal) {
    /** @type {Map<number, View.Message>} */
    const present = new Map();
    /** @type {number | null} */
    let after = entries.length ? idOf(entries[entries.length - 1]) - 1 : 0;
    do {
      /** @type {View.JournalPage} */
      const page = await get(url, { after, limit: entries.length || 1, app_specific: tags, truncate: 0 }, signal);
      for (const entry of page.messages) present.set(idOf(entry), entry);
      after = page.next;
    } while (after !== null && entries.length && after < idOf(entries[0]));
    return entries.flatMap((entry) => {
      const now = present.get(idOf(entry));
      return now ? [now.body_dropped ? now : entry] : [];
    });
  }

  return {
    /** Changes nothing if it fails or is aborted. @param {AbortSignal} signal @param {boolean} advance Whether to take in new entries. */
    async load(signal, advance) {
      let { entries, older } = view, upTo = seen;
      if (Date.now() - checkedAt > RECHECK_MS) {
        entries = await remaining(entries, signal);
        checkedAt = Date.now();
      }
      if (advance || !seen) {
        const { messages, next, newest } = await read(seen, wanted, signal);
        const behind = next !== null || newest < seen; // it has run ahead of this window, or is a new journal
        upTo = behind ? newest : Math.max(newest, ...messages.map(idOf));
        entries = behind ? [] : [...messages.reverse(), ...entries];
        older ||= behind;
      }
      if (older && entries.length < wanted) {
        const { found, more } = await before(entries.length ? idOf(entries[entries.length - 1]) : upTo + 1, wanted - entries.length, signal);
        entries = [...entries, ...found];
        older = more;
      }
      signal.throwIfAborted();
      seen = upTo;
      return Object.assign(view, { entries: entries.slice(0, wanted), older: older || entries.length > wanted });
    },
    canWiden: () => view.older && wanted < MAX_KEPT,
    widen: () => (wanted = Math.min(MAX_KEPT, wanted + 2 * STEP)),
  };
}
