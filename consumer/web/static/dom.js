// Elements are built from nodes and text, never from markup, so a key cannot become code.

const SVG_TAGS = new Set(["svg", "path"]);

export const byId = (id) => document.getElementById(id);

/** h("a.big.red", {href}, ...children). Children that are null or false are left out. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = SVG_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  if (classes.length) element.classList.add(...classes);
  if (children[0]?.constructor === Object) {
    for (const [name, value] of Object.entries(children.shift())) {
      if (isPresent(value)) setAttribute(element, name, value);
    }
  }
  element.append(...children.flat(Infinity).filter(isPresent));
  return element;
}

/** A key as text. Spaces at its ends are marked, as they would not be seen. */
export const keyText = (key) => h("bdi", key.split(/(^ +| +$)/).map((part, index) => (index % 2 ? h("mark", part) : part)));

/** Changes only what differs, which keeps selected text and lets bars glide. */
export function show(id, ...children) {
  const parent = byId(id);
  const focused = parent.contains(document.activeElement) && document.activeElement.dataset.id;
  patchChildren(parent, [...h("div", children).childNodes]);
  if (!focused) return;
  // Ranks change. Focus goes with the key or group, and to no other if that has left.
  const moved = [...parent.querySelectorAll("[data-id]")].find(({ dataset }) => dataset.id === focused);
  (moved ?? parent).focus({ preventScroll: true });
}

const isPresent = (value) => value != null && value !== false;

function setAttribute(element, name, value) {
  // The content security policy forbids the style attribute, but not the style object.
  if (name === "style") element.style.cssText = value;
  else element.setAttribute(name, value);
}

/** Returns a list's new rows in their present order. A row that has left stays, and is marked. */
function inPresentOrder(list, model) {
  const fresh = new Map([...model.children].map((row) => [row.dataset.row, row]));
  const held = [...list.children].map((row) => {
    const successor = fresh.get(row.dataset.row);
    fresh.delete(row.dataset.row);
    if (!successor) row.classList.add("gone");
    return successor ?? row;
  });
  return [...held, ...fresh.values()];
}

// On a touch screen, :hover stays on whatever was tapped last.
const isPointedAt = (node) => node.matches(":hover") && matchMedia("(hover: hover)").matches;

function patchChildren(parent, wanted) {
  while (parent.childNodes.length > wanted.length) parent.lastChild.remove();
  wanted.forEach((node, index) => {
    const present = parent.childNodes[index];
    if (!present) parent.append(node);
    else if (present.nodeName !== node.nodeName) present.replaceWith(node);
    else if (!present.isEqualNode(node)) patch(present, node);
  });
}

function patch(node, model) {
  if (node.nodeType === Node.TEXT_NODE) {
    // A command's times move on, but not while someone has selected it to copy it.
    const isSelected = node.parentElement.matches(".command") && getSelection().containsNode(node, true);
    if (!isSelected) node.data = model.data;
    return;
  }
  // The rows of a list keep their places under the pointer, so that a click hits what was meant.
  const isHeld = node.dataset.list && node.dataset.list === model.dataset.list && isPointedAt(node);
  for (const name of node.getAttributeNames()) {
    if (!model.hasAttribute(name)) node.removeAttribute(name);
  }
  for (const { name, value } of model.attributes) {
    if (node.getAttribute(name) !== value) setAttribute(node, name, value);
  }
  patchChildren(node, isHeld ? inPresentOrder(node, model) : [...model.childNodes]);
}
