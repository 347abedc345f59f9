// Addresses of pages. All that a page shows is in its address, so any view can be bookmarked or shared.
import { queryText } from "./api.js";

/** @param {string} name @param {string} vhost @param {Query} [params] */
export const linkTo = (name, vhost, params = {}) => `#/${name}${queryText({ vhost: vhost === "/" ? undefined : vhost, ...params })}`;

export function here() {
  const [, name = "", query = ""] = /^#\/([^?]*)\??(.*)$/.exec(location.hash) ?? [];
  return { name, params: new URLSearchParams(query) };
}

/** Notes a choice in the page's address without loading it again. @param {Page} page @param {Query} changes */
export function remember(page, changes) {
  if (page.signal.aborted) return;
  for (const [name, value] of Object.entries(changes)) {
    if (value) page.params.set(name, String(value));
    else page.params.delete(name);
  }
  history.replaceState(history.state, "", `#/${here().name}${queryText(Object.fromEntries(page.params))}`);
}

/** @param {string} link */
export function go(link) {
  location.hash = link;
}
