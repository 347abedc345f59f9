// Each entry of the tab's history belongs to the user who made it. No one else is shown its address,
// which has names in it, or what was typed there.

/** @typedef {{user: string, id: string}} Entry */

/** Drafts by the id of their entry. They are all one user's. @type {Map<string, Drafts>} */
const drafts = new Map();
let owner = "";
/** Where a session ended. @type {{entry: Entry, hash: string} | undefined} */
let interrupted;

/** @returns {Entry | null} */
const entryHere = () => history.state;

const goHome = () => history.replaceState(null, "", "#/");

/** For while no one is logged in. An address that came from a link is no one's, and stays. */
export function hidePlace() {
  const entry = entryHere();
  if (!entry) return;
  interrupted ??= { entry, hash: location.hash };
  goHome();
}

/** For a logout. */
export function forgetPlace() {
  goHome();
  interrupted = undefined;
  drafts.clear();
}

/** Makes the present entry the user's, and returns what they have left unsaved there. @param {string} user */
export function takePlace(user) {
  if (user !== owner) drafts.clear();
  owner = user;
  if (interrupted?.entry.user === user && location.hash === "#/") history.replaceState(interrupted.entry, "", interrupted.hash || "#/");
  interrupted = undefined;
  if ((entryHere()?.user ?? user) !== user) goHome();
  const entry = entryHere() ?? { user, id: String(Math.random()) };
  history.replaceState(entry, "");
  const kept = drafts.get(entry.id) ?? {};
  drafts.set(entry.id, kept);
  return kept;
}
