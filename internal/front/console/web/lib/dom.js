// The only module that makes elements. Text goes in as text nodes and attribute values, never as markup.

/** @typedef {(event: Event) => unknown} Handler */
/** @typedef {Record<string, string | number | boolean | undefined | Handler>} Props Attributes, and handlers such as onclick. */

/** Handlers are looked up at each event, so that render can swap them. @type {WeakMap<EventTarget, Record<string, Handler>>} */
const handlers = new WeakMap();

/** @this {EventTarget} @param {Event} event */
function dispatch(event) {
  handlers.get(this)?.[event.type]?.(event);
}

/** @param {Element} element @param {Record<string, Handler>} byType */
function listen(element, byType) {
  handlers.set(element, byType);
  for (const type in byType) element.addEventListener(type, dispatch);
}

/** @param {Child} child @returns {Node[]} */
function nodesOf(child) {
  if (Array.isArray(child)) return child.flatMap(nodesOf);
  if (child instanceof Node) return [child];
  return child === false || child === "" || child == null ? [] : [document.createTextNode(String(child))];
}

/** @template {Element} E @param {E} element @param {Props} props @param {Child} children */
function fill(element, props, children) {
  /** @type {Record<string, Handler>} */
  const byType = {};
  for (const [name, value] of Object.entries(props)) {
    if (typeof value === "function") byType[name.slice("on".length)] = value;
    else if (value === undefined) continue;
    else if (typeof value !== "boolean" || name.startsWith("aria-")) element.setAttribute(name, String(value));
    else if (value) element.setAttribute(name, "");
  }
  listen(element, byType);
  for (const node of nodesOf(children)) element.append(node);
  return element;
}

/** @template {keyof HTMLElementTagNameMap} T @param {T} tag @param {Props} props @param {...Child} children */
export const h = (tag, props = {}, ...children) => fill(document.createElement(tag), props, children);

/** @template {keyof SVGElementTagNameMap} T @param {T} tag @param {Props} props @param {...Child} children */
export const svg = (tag, props = {}, ...children) => fill(document.createElementNS("http://www.w3.org/2000/svg", tag), props, children);

/** Swaps an element's content for other nodes. @param {Element} parent @param {...Child} children */
export const replace = (parent, ...children) => parent.replaceChildren(...nodesOf(children));

/**
 * Makes an element's content look like the given nodes, but keeps the elements that it has, and so
 * the focus and the selection. Siblings that can move need a data-key. The given nodes are used up.
 * @param {Element} parent @param {...Child} children
 */
export function render(parent, ...children) {
  const focused = document.activeElement;
  morph(parent, nodesOf(children));
  if (focused !== document.activeElement && focused instanceof HTMLElement && focused.isConnected) focused.focus({ preventScroll: true });
}

/** @param {Node} node */
const identity = (node) => `${node.nodeName} ${node instanceof Element ? node.getAttribute("data-key") : ""}`;

/** @param {Node} parent @param {Node[]} wanted */
function morph(parent, wanted) {
  const spare = Map.groupBy([...parent.childNodes], identity);
  const kept = wanted.map((node) => {
    const old = spare.get(identity(node))?.shift();
    if (old) update(old, node);
    return old ?? node;
  });
  for (const nodes of spare.values()) nodes.forEach((node) => node.remove());
  let next = parent.firstChild;
  for (const node of kept) {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
}

/** @param {Node} old @param {Node} fresh */
function update(old, fresh) {
  if (!(old instanceof Element && fresh instanceof Element)) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  for (const name of old.getAttributeNames()) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  if (old instanceof HTMLInputElement) old.checked = fresh.hasAttribute("checked");
  listen(old, handlers.get(fresh) ?? {});
  morph(old, [...fresh.childNodes]);
}
