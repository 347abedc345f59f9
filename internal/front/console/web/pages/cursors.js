// A journal's named cursors, on the spy's page. It shows nothing while there are none.
import { Refusal, get, route, send } from "../lib/api.js";
import { count, plural } from "../lib/format.js";
import { live } from "../lib/live.js";
import { confirm } from "../ui/dialog.js";
import { badge, card, figure, iconButton, muted, named, when } from "../ui/parts.js";
import { table } from "../ui/table.js";

/** @param {View.Cursor} cursor */
const losses = ({ missed, missed_bodies }) =>
  [missed && plural(missed, "entry", "entries"), missed_bodies && plural(missed_bodies, "body", "bodies")].filter(Boolean).join(", ");

/** @param {Page} page @param {string} queue */
export function cursors({ vhost, signal }, queue) {
  /** @param {View.Cursor} cursor */
  const remove = ({ name, lag }) => confirm("Delete", ["the cursor ", named(name)],
    `The journal will no longer keep entries for it, and ${count(lag)} are unread. Its spies are cancelled.`,
    () => send("DELETE", route`journals/${vhost}/${queue}/cursors/${name}`), () => region.reload());

  /** @type {import("../ui/table.js").Column<View.Cursor>[]} */
  const columns = [
    { title: "Cursor", kind: "fill", cell: (c) => named(c.name) },
    { title: "At entry", kind: "number wide", cell: (c) => muted(c.lookup_id) },
    { title: "Lag", kind: "number", cell: (c) => figure(c.lag) },
    { title: "Spies", kind: "number wide", cell: (c) => figure(c.spies) },
    { title: "Missed", kind: "number", cell: (c) => (c.missed_at ? [badge(losses(c), "bad"), " ", when(c.missed_at)] : muted("nothing")) },
    { title: "Delete", kind: "tight", cell: (c) => iconButton("discard", `Delete the cursor ${c.name}`, () => remove(c)) },
  ];

  /** The feed beside it tells of a journal that is missing or closed. @param {AbortSignal} signal @returns {Promise<View.Cursor[]>} */
  const load = (signal) => get(route`journals/${vhost}/${queue}/cursors`, {}, signal)
    .catch((error) => (error instanceof Refusal && [403, 404].includes(error.status) ? [] : Promise.reject(error)));

  const region = live(signal, load, (found) => found.length > 0 && card("Cursors", null, table(columns, found, (c) => c.name)));
  return region.node;
}
