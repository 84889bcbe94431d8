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

/** Changes only what differs, which keeps focus and selected text, and lets bars glide. */
export function show(id, ...children) {
  patchChildren(byId(id), h("div", children));
}

const isPresent = (value) => value != null && value !== false;

function setAttribute(element, name, value) {
  // The content security policy forbids the style attribute, but not the style object.
  if (name === "style") element.style.cssText = value;
  else element.setAttribute(name, value);
}

function patchChildren(parent, model) {
  const wanted = [...model.childNodes];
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
    node.data = model.data;
    return;
  }
  for (const name of node.getAttributeNames()) {
    if (!model.hasAttribute(name)) node.removeAttribute(name);
  }
  for (const { name, value } of model.attributes) {
    if (node.getAttribute(name) !== value) setAttribute(node, name, value);
  }
  patchChildren(node, model);
}
