import { send } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { attempt } from "../ui/dialog.js";
import { field, form, input } from "../ui/form.js";
import { brand, notice } from "../ui/parts.js";

/** @param {() => Promise<void>} enter @param {string} [why] */
export function loginPage(enter, why) {
  const name = input({ name: "name", autocomplete: "username", required: true });
  const password = input({ name: "password", type: "password", autocomplete: "current-password" });
  const problem = h("div", { role: "alert" }, why && notice("warn", why));
  const submit = attempt(problem, async () => {
    await send("POST", "console/session", { name: name.value, password: password.value });
    await enter();
    if (problem.isConnected) throw new Error("The browser did not keep the session's cookie. Allow cookies for this site.");
  });
  const local = ["localhost", "127.0.0.1", "[::1]"].includes(location.hostname);
  return h("main", { class: "login" }, form(submit, { class: "card fields" },
    h("h1", {}, brand()),
    field("User", name),
    field("Password", password),
    problem,
    h("button", { class: "button primary" }, "Log in"),
    local && h("small", { class: "muted" }, "A new broker has the user guest, with the password guest.")));
}
