// Files on their way between the user's disk and the broker.
import { Refusal, answerOf, call } from "./api.js";
import { h } from "./dom.js";

/**
 * Reads from the chosen file. A browser refuses one that has changed since it was chosen, and would
 * make that look like a fault of the network.
 * @param {HTMLInputElement} chooser @param {number} [bytes] All, if not given.
 */
export async function readChosen(chooser, bytes) {
  const file = chooser.files?.[0];
  if (!file) throw new Error("Choose a file.");
  try {
    return new Blob([await (bytes ? file.slice(0, bytes) : file).arrayBuffer()]);
  } catch {
    chooser.value = ""; // or choosing the same file again would count as no change
    throw new Error(`${file.name} has changed on disk since it was chosen, or cannot be read. Choose it again.`);
  }
}

/**
 * Posts a file. Unlike fetch, this can tell how far it has come.
 * @param {string} url @param {Blob} file @param {(sentBytes: number) => unknown} progress @param {AbortSignal} signal
 */
export async function upload(url, file, progress, signal) {
  signal.throwIfAborted();
  const request = new XMLHttpRequest();
  request.upload.addEventListener("progress", ({ loaded }) => progress(loaded));
  signal.addEventListener("abort", () => request.abort());
  await new Promise((ended) => {
    request.addEventListener("loadend", ended);
    request.open("POST", url);
    request.send(file);
  });
  if (!request.status) throw new Refusal(0, "The upload was cut off.");
  return answerOf(url, request.status, request.getResponseHeader("Content-Type"), request.responseText);
}

/** @param {BlobPart} content @param {string} name */
export function saveFile(content, name) {
  // An object URL has this origin, so it must never get a sender's content type.
  const href = URL.createObjectURL(new Blob([content], { type: "application/octet-stream" }));
  h("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/**
 * Has the browser stream a file of any size to disk. A page never hears how that ends, so the first byte is tried before.
 * @param {string} url @param {string} name @param {AbortSignal} signal
 */
export async function saveLarge(url, name, signal) {
  await call("GET", url, { signal, headers: { Range: "bytes=0-0" } });
  h("a", { href: url, download: name }).click();
}
