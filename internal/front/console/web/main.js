// Starts the console: the login if there is no session, and else the page that the address names.
import { Refusal, get, route, send, session } from "./lib/api.js";
import { h, replace } from "./lib/dom.js";
import { here } from "./lib/links.js";
import { onlyLatest } from "./lib/signals.js";
import { loginPage } from "./pages/login.js";
import { pages } from "./pages.js";
import { applyTheme, shell } from "./shell.js";
import { closeDialogs } from "./ui/dialog.js";
import { empty, failure, linkButton } from "./ui/parts.js";

const nextPage = onlyLatest();
/** @type {{user: View.Whoami, vhosts: string[], frame: ReturnType<typeof shell>} | undefined} */
let current;

/** Ends what the page in view is doing, and returns the signal for the next. */
function leave() {
  closeDialogs();
  return nextPage();
}

function showPage() {
  if (!current) return;
  const signal = leave();
  const { user, vhosts, frame } = current;
  const { name, params } = here();
  const vhost = params.get("vhost") ?? (vhosts.includes("/") ? "/" : (vhosts[0] ?? "/"));
  const entry = pages.get(name);
  document.title = [params.get("name"), entry?.title, "Cloakroom"].filter(Boolean).join(" · ");
  frame.show(entry?.under ?? name, vhost, entry?.build({ params, vhost, user, signal })
    ?? empty("search", "There is no such page", "The address may be from another version.", linkButton("Overview", "#/", "overview")));
}

/** @param {string} [why] */
function showLogin(why) {
  leave();
  current = undefined;
  document.title = "Log in · Cloakroom";
  document.body.classList.remove("offline");
  replace(document.body, loginPage(start, why));
  document.querySelector("input")?.focus();
}

async function logOut() {
  // A session that could not be ended must not look as if it had been.
  await send("DELETE", "console/session").then(() => showLogin(), () => document.body.classList.add("offline"));
}

async function start() {
  try {
    /** @type {[View.Whoami, View.Named[]]} */
    const [user, list] = await Promise.all([get(route`whoami`), get(route`vhosts`, { columns: "name" })]);
    const vhosts = list.map(({ name }) => name);
    current = { user, vhosts, frame: shell(user, vhosts, logOut) };
    replace(document.body, current.frame.node);
    showPage();
  } catch (error) {
    if (error instanceof Refusal && error.status === 401) showLogin();
    else replace(document.body, h("main", { class: "login" }, failure(error, start)));
  }
}

session.addEventListener("ended", () => current && showLogin("Your session has ended. Log in to go on where you were."));
addEventListener("hashchange", showPage);
start();
applyTheme();
