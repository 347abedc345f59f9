// The uploads of one virtual host, on the page of limits.
import { get, remove, route, send } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { bytes, plural } from "../lib/format.js";
import { live, once } from "../lib/live.js";
import { confirm } from "../ui/dialog.js";
import { badge, button, card, code, iconButton, named, when } from "../ui/parts.js";
import { table } from "../ui/table.js";

const SHOWN = 50;
const CONSEQUENCE = "Whoever has the claim can no longer download it, or send it in a message.";

/** It loads only when asked to, since the broker may have to look through all blobs. @param {Page} page */
export function uploadsCard({ vhost, signal }) {
  const url = route`vhosts/${vhost}/uploads`;
  const reload = () => void region.reload();

  /** @param {View.Upload} upload */
  const deleteOne = ({ claim }) => confirm("Delete", "this upload", CONSEQUENCE, (signal) => remove(route`vhosts/${vhost}/uploads/${claim}`, signal), reload);

  const deleteAll = () => confirm("Delete", ["the uploads of ", named(vhost)], `All that no message names will be gone for good. ${CONSEQUENCE}`, async (signal) => {
    /** @type {{count: number, bytes: number}} */
    const freed = await send("DELETE", url, undefined, signal);
    return `Deleted ${plural(freed.count, "upload")}, with ${bytes(freed.bytes)}.`;
  }, reload);

  /** @param {View.Upload[]} uploads @returns {Child} */
  const view = (uploads) => (!uploads.length ? h("p", { class: "padded muted" }, "None.") : [
    table([
      { title: "Claim", cell: (u) => code(u.claim) },
      { title: "Size", kind: "number", cell: (u) => bytes(u.size) },
      { title: "Goes", kind: "number wide", cell: (u) => when(u.keep_until) },
      { title: h("span", { class: "unseen" }, "Actions"), kind: "tight", cell: (u) => (u.in_use ? badge("in use") : button("Delete", () => deleteOne(u), { kind: "small" })) },
    ], uploads.slice(0, SHOWN), (u) => u.claim),
    uploads.length > SHOWN && h("p", { class: "padded muted" }, `These are the oldest ${SHOWN}. `, code("cloakroom uploads"), " lists them all."),
  ]);

  const region = live(signal, (signal) => get(url, { limit: SHOWN + 1 }, signal), view, once);
  return card(["Uploads of ", named(vhost)], [iconButton("again", "Refresh the uploads", reload), button("Delete all", deleteAll, { kind: "small" })], region.node);
}
