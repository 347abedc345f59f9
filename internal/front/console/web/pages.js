import { connectionsPage } from "./pages/connections.js";
import { definitionsPage } from "./pages/definitions.js";
import { discardsPage } from "./pages/discards.js";
import { exchangePage } from "./pages/exchange.js";
import { exchangesPage } from "./pages/exchanges.js";
import { findPage } from "./pages/find.js";
import { linksPage } from "./pages/links.js";
import { limitsPage } from "./pages/limits.js";
import { mapPage } from "./pages/map.js";
import { overviewPage } from "./pages/overview.js";
import { policiesPage } from "./pages/policies.js";
import { policyPage } from "./pages/policy.js";
import { queuePage } from "./pages/queue.js";
import { queuesPage } from "./pages/queues.js";
import { schedulesPage } from "./pages/schedules.js";
import { spyPage } from "./pages/spy.js";
import { usersPage } from "./pages/users.js";

/**
 * @typedef {object} Entry
 * @property {string} title
 * @property {(page: Page) => Child} build
 * @property {import("./ui/icons.js").IconName} [icon] Puts the page in the menu.
 * @property {string} [under] The page of the menu to which it belongs.
 * @property {string} [tag] The user's tag without which the menu leaves it out.
 * @property {string} [group] Starts a part of the menu.
 */

/** Every page by its name in the address, in the order of the menu. */
export const pages = new Map(/** @type {[string, Entry][]} */ ([
  ["", { title: "Overview", build: overviewPage, icon: "overview" }],
  ["map", { title: "Routing map", build: mapPage, icon: "map" }],
  ["queues", { title: "Queues", build: queuesPage, icon: "queue" }],
  ["queue", { title: "Queue", build: queuePage, under: "queues" }],
  ["exchanges", { title: "Exchanges", build: exchangesPage, icon: "exchange" }],
  ["exchange", { title: "Exchange", build: exchangePage, under: "exchanges" }],
  ["schedules", { title: "Schedules", build: schedulesPage, icon: "clock" }],
  ["spy", { title: "Spy", build: spyPage, icon: "spy" }],
  ["find", { title: "Find a message", build: findPage, icon: "search" }],
  ["discards", { title: "Discards", build: discardsPage, icon: "discard" }],
  ["connections", { title: "Connections", build: connectionsPage, icon: "connection", group: "Administration" }],
  ["links", { title: "Links", build: linksPage, icon: "link" }],
  ["policies", { title: "Policies", build: policiesPage, icon: "policy", tag: "policymaker" }],
  ["policy", { title: "Policy", build: policyPage, under: "policies" }],
  ["limits", { title: "Limits", build: limitsPage, icon: "gauge" }],
  ["users", { title: "Users", build: usersPage, icon: "user", tag: "administrator" }],
  ["definitions", { title: "Definitions", build: definitionsPage, icon: "file", tag: "administrator" }],
]));
