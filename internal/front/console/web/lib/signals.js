/**
 * Returns a source of signals, each of which ends when the next is taken: so only the latest of
 * several requests, tabs or pages goes on.
 * @param {AbortSignal} [outer] Ends them all.
 */
export function onlyLatest(outer) {
  let latest = new AbortController();
  outer?.addEventListener("abort", () => latest.abort());
  return () => {
    latest.abort();
    if (!outer?.aborted) latest = new AbortController();
    return latest.signal;
  };
}

/** Returns a function that calls act once the typing has paused. @param {AbortSignal} signal @param {() => unknown} act */
export function afterTyping(signal, act) {
  let timer = 0;
  return () => {
    clearTimeout(timer);
    timer = setTimeout(() => signal.aborted || act(), 150);
  };
}

/** Returns a signal that also ends after a time. @param {AbortSignal} signal @param {number} ms */
export function within(signal, ms) {
  const late = new AbortController();
  setTimeout(() => late.abort(), ms);
  return AbortSignal.any([signal, late.signal]);
}
