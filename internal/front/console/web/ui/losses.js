// What a change of policies would cost the queues.
import { h } from "../lib/dom.js";
import { count, plural } from "../lib/format.js";
import { muted, named, notice } from "./parts.js";

const MAX_NAMED = 10;

/** @param {View.Loss} loss */
const inWords = (loss) => [
  loss.deleted_queues && `delete ${plural(loss.deleted_queues, "queue")}`,
  loss.discarded && `discard ${plural(loss.discarded, "message")}`,
  loss.dead_lettered && `dead-letter ${plural(loss.dead_lettered, "message")}`,
  loss.journal_entries && `remove ${plural(loss.journal_entries, "journal entry", "journal entries")} or their bodies`,
  loss.idle_queues && `delete ${plural(loss.idle_queues, "queue")} later, unless used in time`,
  loss.expiring && `drop ${plural(loss.expiring, "message")} later, unless consumed in time`,
].filter(Boolean).join("; ");

/** One number that grows with the harm. @param {View.Loss} loss */
export const sizeOfLoss = (loss) => loss.deleted_queues + loss.idle_queues + loss.discarded + loss.dead_lettered + loss.expiring + loss.journal_entries;

/** Shows nothing if nothing would be lost. @param {View.Losses} losses @param {string} [vhost] Need not be named. */
export const lossNotice = (losses, vhost) => losses.affected > 0 && h("div", { class: "losses", "data-key": "losses" },
  notice("bad", `This would ${inWords(losses)}.`),
  h("ul", {},
    losses.queues.slice(0, MAX_NAMED).map((queue) => h("li", {}, named(queue.name), queue.vhost !== vhost && [" in ", named(queue.vhost)], muted(": ", inWords(queue)))),
    losses.affected > MAX_NAMED && h("li", {}, muted(`and ${count(losses.affected - MAX_NAMED)} more queues`))));
