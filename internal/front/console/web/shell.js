// The frame around every page: the menu, the choice of virtual host, and the user.
import { get, holds, route } from "./lib/api.js";
import { h, render, replace } from "./lib/dom.js";
import { visible } from "./lib/format.js";
import { go, linkTo } from "./lib/links.js";
import { pages } from "./pages.js";
import { field, option } from "./ui/form.js";
import { icon } from "./ui/icons.js";
import { brand, button, iconButton, named } from "./ui/parts.js";
import { troubleNotice } from "./ui/trouble.js";

const THEME_KEY = "cloakroom-theme";

/** With no choice made, the theme is the system's. */
export function applyTheme() {
  document.documentElement.dataset.theme = localStorage.getItem(THEME_KEY) ?? "";
}

function switchTheme() {
  if (localStorage.getItem(THEME_KEY)) localStorage.removeItem(THEME_KEY);
  else localStorage.setItem(THEME_KEY, matchMedia("(prefers-color-scheme: dark)").matches ? "light" : "dark");
  applyTheme();
}

/** Puts the frame in place of all that the tab showed. @param {View.Whoami} user @param {string[]} vhosts @param {() => unknown} logOut */
export function shell(user, vhosts, logOut) {
  let section = "", vhost = "";
  const nav = h("nav", { "aria-label": "Pages" });
  const main = h("main");
  const chooser = h("select", { name: "vhost", onfocus: refreshHosts });
  chooser.addEventListener("change", () => go(linkTo(section, chooser.value)));
  const toggle = iconButton("menu", "Menu", () => setMenu(toggle.ariaExpanded !== "true"));

  /** @param {boolean} open It can be closed only on a narrow screen. */
  const setMenu = (open) => (toggle.ariaExpanded = String(open));
  const focusPage = () => main.querySelector("h1")?.focus({ preventScroll: true });

  function showHosts() {
    render(chooser, [...new Set([...vhosts, vhost])].map((name) => option(name, visible(name))));
    chooser.value = vhost;
  }

  async function refreshHosts() {
    /** @type {View.Named[] | undefined} */
    const list = await get(route`vhosts`, { columns: "name" }).catch(() => undefined); // the old list will do
    vhosts = list?.map(({ name }) => name) ?? vhosts;
    showHosts();
  }

  replace(document.body,
    button("Skip to the page", focusPage, { kind: "skip" }),
    h("aside", { class: "sidebar" },
      h("div", { class: "top" }, brand(), toggle),
      h("div", { class: "menu" }, field("Virtual host", chooser), nav,
        h("footer", {}, h("span", {}, named(user.name)), iconButton("theme", "Switch between light and dark", switchTheme), iconButton("leave", "Log out", logOut)))),
    troubleNotice,
    main);

  return {
    /** @param {string} name @param {string} host @param {Child} content */
    show(name, host, content) {
      section = name;
      vhost = host;
      showHosts();
      render(nav, [...pages].map(([target, entry]) => entry.icon && (!entry.tag || holds(user, entry.tag)) && [
        entry.group && h("h2", {}, entry.group),
        h("a", { href: linkTo(target, vhost), "aria-current": target === name ? "page" : undefined }, icon(entry.icon), entry.title),
      ]));
      setMenu(false);
      replace(main, content);
      scrollTo(0, 0);
      if (document.activeElement !== chooser) focusPage(); // arrow keys change a select at each step
    },
  };
}
