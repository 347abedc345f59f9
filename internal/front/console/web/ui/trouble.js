// The notice that stays above every page while the broker cannot be used.
import { h, render } from "../lib/dom.js";
import { clock } from "../lib/format.js";
import { health, trouble } from "../lib/health.js";
import { icon } from "./icons.js";
import { badge, named } from "./parts.js";

/** @param {View.Cluster} cluster */
function nodes({ members, obstacle }) {
  const voters = members.filter((member) => member.voter);
  return [
    h("p", {}, obstacle ? named(obstacle)
      : `This node reaches ${voters.filter((member) => member.running).length} of ${voters.length} voters, itself included. A leader needs ${Math.floor(voters.length / 2) + 1}.`),
    h("ul", {}, members.map(({ address, running, error }) => h("li", { title: error }, named(address), " ", running ? badge("up") : badge("down", "bad")))),
  ];
}

export const troubleNotice = h("div", { class: "trouble", role: "status" });

health.addEventListener("news", () => render(troubleNotice, trouble && [
  icon("warning"),
  h("div", {},
    h("p", {}, h("strong", {}, trouble.leaderless ? "The cluster has no leader" : "The broker is not answering"), ` since ${clock(trouble.since)}. `,
      trouble.leaderless && "Nothing can be published, consumed or changed through this node. ", "The console keeps trying."),
    trouble.cluster && nodes(trouble.cluster)),
]));
