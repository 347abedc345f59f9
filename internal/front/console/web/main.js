// Starts the console: the login if there is no session, and else the page that the address names.
import { call, get, holds, reasonOf, route } from "./lib/api.js";
import { h, replace } from "./lib/dom.js";
import { visible } from "./lib/format.js";
import { health, sessionChanged, tellOtherTabs, trouble, watchHealth } from "./lib/health.js";
import { here } from "./lib/links.js";
import { forgetPlace, hidePlace, takePlace } from "./lib/place.js";
import { onlyLatest, within } from "./lib/signals.js";
import { finishSignOn } from "./lib/signon.js";
import { loginPage } from "./pages/login.js";
import { pages } from "./pages.js";
import { applyTheme, shell } from "./shell.js";
import { closeDialogs, reopen, toast } from "./ui/dialog.js";
import { brand, empty, linkButton } from "./ui/parts.js";
import { troubleNotice } from "./ui/trouble.js";

const LOGOUT_PATIENCE_MS = 8000;

const nextPage = onlyLatest();
/** @type {{user: View.Whoami, vhosts: string[], frame: ReturnType<typeof shell>} | undefined} */
let current;
/** Those of the page in view. @type {Drafts} */
let drafts = {};
let atLogin = false;

/** Ends what the page in view is doing, and returns the signal for the next. */
function leave() {
  drafts.dialog = closeDialogs();
  drafts = {};
  return nextPage();
}

/** @param {import("./pages.js").Entry | undefined} entry @param {Page} page */
function build(entry, page) {
  const home = linkButton("Overview", "#/", "overview");
  if (!entry) return empty("search", "There is no such page", "The address may be from another version.", home);
  if (entry.tag === "administrator" && !holds(page.user, entry.tag)) return empty("warning", "You may not see this", "It takes the tag administrator.", home);
  return entry.build(page);
}

function showPage() {
  if (!current) return hidePlace();
  const signal = leave();
  const { user, vhosts, frame } = current;
  drafts = takePlace(user.name);
  const { name, params } = here();
  const vhost = params.get("vhost") ?? (vhosts.includes("/") ? "/" : (vhosts[0] ?? "/"));
  const entry = pages.get(name);
  document.title = [visible(params.get("name") ?? ""), entry?.title, "Cloakroom"].filter(Boolean).join(" · ");
  frame.show(entry?.under ?? name, vhost, build(entry, { params, vhost, user, signal, drafts }));
  if (drafts.dialog) reopen(drafts.dialog);
}

/** @param {string} [why] */
function showLogin(why) {
  leave();
  hidePlace();
  current = undefined;
  atLogin = true;
  document.title = "Log in · Cloakroom";
  replace(document.body, loginPage(why));
  document.querySelector("input")?.focus();
}

async function logOut() {
  try {
    await call("DELETE", "console/session", { signal: within(new AbortController().signal, LOGOUT_PATIENCE_MS) });
  } catch (error) {
    return toast({ warning: `The logout failed, so take it that you are still logged in. ${reasonOf(error)}` });
  }
  showLogin();
  forgetPlace();
  sessionChanged();
}

/** Follows the session, which another tab or an administrator can change too. @param {View.Whoami | undefined} user @param {AbortSignal} signal */
async function follow(user, signal) {
  if (!user) {
    if (!atLogin) showLogin(current && (drafts.farewell ?? "Your session has ended. Log in to go on where you were."));
    return;
  }
  if (JSON.stringify(user) === JSON.stringify(current?.user)) return;
  /** @type {View.Named[]} */
  const list = await get(route`vhosts`, { columns: "name" }, signal);
  const vhosts = list.map(({ name }) => name);
  leave();
  current = { user, vhosts, frame: shell(user, vhosts, logOut) };
  atLogin = false;
  showPage();
}

/** Until the broker has said who the user is, there is no frame to hold the notice. */
function showTroubleAlone() {
  if (current || !trouble || (atLogin && !trouble.cluster)) return;
  if (trouble.anonymous) return showLogin("The cluster has no leader. Log in to see its nodes.");
  atLogin = false;
  replace(document.body, h("main", { class: "login" }, h("div", { class: "card fields" }, h("h1", {}, brand()), troubleNotice)));
}

health.addEventListener("news", showTroubleAlone);
addEventListener("hashchange", showPage);
applyTheme();
finishSignOn()
  .then((signedOn) => signedOn && tellOtherTabs(), (error) => showLogin(reasonOf(error)))
  .then(() => watchHealth(follow));
