import { maySetPolicies, route } from "../lib/api.js";
import { h, render } from "../lib/dom.js";
import { go, linkTo } from "../lib/links.js";
import { pagedList } from "../ui/list.js";
import { button, code, empty, named, pageHead, pairs } from "../ui/parts.js";

/** @param {Page} page */
export function policiesPage(page) {
  const { vhost } = page;
  const add = () => button("New policy", () => go(linkTo("policy", vhost)), { icon: "plus", kind: "primary" });
  const actions = h("div", { class: "actions" });
  /** @type {import("../ui/table.js").Column<View.Policy>[]} */
  const columns = [
    { title: "Name", sort: "name", cell: (p) => h("a", { href: linkTo("policy", vhost, { name: p.name }) }, named(p.name)) },
    { title: "Pattern", cell: (p) => code(p.pattern) },
    { title: "Applies to", kind: "wide", cell: (p) => p["apply-to"] },
    { title: "Definition", kind: "wide", cell: (p) => pairs(p.definition) },
    { title: "Priority", sort: "priority", kind: "number", cell: (p) => JSON.stringify(p.priority) },
  ];
  return [
    pageHead("Policies", "Settings for every queue or exchange whose name matches. They act at once.", actions),
    pagedList(page, {
      url: route`policies/${vhost}`, noun: "policies", columns, key: (p) => p.name,
      none: () => empty("policy", "No policies yet", "A policy can give exchanges an alternate, or queues a journal, retries or limits, with no change to clients."),
      prepare: async (_, signal) => render(actions, (await maySetPolicies(page, signal)) && add()),
    }).node,
  ];
}
