// A journal's named cursors, on the spy's page. It shows nothing while there are none.
import { Refusal, get, remove, rightsIn, route } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { count, plural, visible } from "../lib/format.js";
import { live } from "../lib/live.js";
import { confirm } from "../ui/dialog.js";
import { badge, card, figure, iconButton, muted, named, when } from "../ui/parts.js";
import { table } from "../ui/table.js";

/** @param {View.Cursor} cursor */
const losses = ({ missed, missed_bodies }) =>
  [missed && plural(missed, "entry", "entries"), missed_bodies && plural(missed_bodies, "body", "bodies")].filter(Boolean).join(", ");

/** @param {Page} page @param {string} queue */
export function cursors({ vhost, signal }, queue) {
  /** @param {string} name */
  const askToDelete = (name) => confirm("Delete", ["the cursor ", named(name)], {
    load,
    view: (all) => h("p", {}, `The journal will no longer keep entries for it, and ${count(all.find((c) => c.name === name)?.lag ?? 0)} are unread. Its spies are cancelled.`),
  }, (signal) => remove(route`journals/${vhost}/${queue}/cursors/${name}`, signal), () => region.reload());

  /** @param {boolean} mayDelete @returns {import("../ui/table.js").Column<View.Cursor>[]} */
  const columns = (mayDelete) => [
    { title: "Cursor", kind: "fill", cell: (c) => named(c.name) },
    { title: "At entry", kind: "number wide", cell: (c) => muted(c.lookup_id) },
    { title: "Lag", kind: "number", cell: (c) => figure(c.lag) },
    { title: "Spies", kind: "number wide", cell: (c) => figure(c.spies) },
    { title: "Missed", kind: "number", cell: (c) => (c.missed_at ? [badge(losses(c), "bad"), " ", when(c.missed_at)] : muted("nothing")) },
    { title: "Delete", kind: "tight", cell: (c) => mayDelete && iconButton("discard", `Delete the cursor ${visible(c.name)}`, () => askToDelete(c.name)) },
  ];

  /** The feed beside it tells of a journal that is missing or closed. @param {AbortSignal} signal @returns {Promise<View.Cursor[]>} */
  const load = (signal) => get(route`journals/${vhost}/${queue}/cursors`, {}, signal)
    .catch((error) => (error instanceof Refusal && [403, 404].includes(error.status) ? [] : Promise.reject(error)));

  const region = live(signal, (signal) => Promise.all([load(signal), rightsIn(vhost, { queues: [`${queue};journal`] }, signal)]),
    ([found, rights]) => found.length > 0 && card("Cursors", null, table(columns(rights.queues[0].configure), found, (c) => c.name)));
  return region.node;
}
