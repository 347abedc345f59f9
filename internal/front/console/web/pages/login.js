import { get, inquire } from "../lib/api.js";
import { h, replace } from "../lib/dom.js";
import { sessionChanged, trouble } from "../lib/health.js";
import { within } from "../lib/signals.js";
import { beginSignOn } from "../lib/signon.js";
import { attempt } from "../ui/dialog.js";
import { field, form, input } from "../ui/form.js";
import { brand, button, notice } from "../ui/parts.js";

/** Passwords are checked in turn, which takes a while when many clients connect at once. */
const PATIENCE_MS = 30_000;

/** @param {string} [why] */
export function loginPage(why) {
  const name = input({ name: "name", autocomplete: "username", required: true });
  const password = input({ name: "password", type: "password", autocomplete: "current-password" });
  const problem = h("div", { role: "alert" }, why && notice("warn", why));
  /** @param {() => object} credentials */
  const loggingIn = (credentials) => attempt(problem, async () => {
    await inquire("console/session", credentials(), within(new AbortController().signal, PATIENCE_MS));
    await sessionChanged();
    if (problem.isConnected) throw new Error(trouble?.reason ?? "The browser did not keep the session's cookie. Allow cookies for this site.");
  });
  const submit = loggingIn(() => ({ name: name.value, password: password.value }));
  const hint = h("div", { class: "fields", "aria-busy": true });
  get("console/session")
    .then((/** @type {{guest: boolean, sign_on: boolean, certificate: boolean}} */ { guest, sign_on, certificate }) => replace(hint,
      sign_on && button("Use single sign-on", attempt(problem, beginSignOn)),
      certificate && button("Use my certificate", loggingIn(() => ({ certificate: true }))),
      guest && h("small", { class: "muted" }, "This broker has the user guest, with the password guest.")))
    .catch(() => {}) // one can log in without the hint
    .finally(() => hint.removeAttribute("aria-busy"));
  return h("main", { class: "login" }, form(submit, { class: "card fields" },
    h("h1", {}, brand()),
    field("User", name),
    field("Password", password),
    problem,
    h("button", { class: "button primary" }, "Log in"),
    hint));
}
