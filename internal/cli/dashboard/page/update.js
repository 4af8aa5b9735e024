// @ts-check

/**
 * Makes a parent's children look like the wanted ones. It keeps each node that is still
 * wanted, because a new one would have lost the reader's focus and selection.
 * @param {Element} parent
 * @param {Node[]} wanted
 */
export function update(parent, wanted) {
  const shown = byIdentity([...parent.childNodes]), next = byIdentity(wanted);
  for (const [identity, node] of shown) {
    if (!next.has(identity)) parent.removeChild(node);
  }
  let place = parent.firstChild;
  for (const [identity, model] of next) {
    const node = shown.get(identity) ?? model;
    // A move would lose them too, so the nodes in front of such a one step aside.
    while (place && place !== node && node.parentNode === parent && inUse(node)) {
      const passed = place;
      place = place.nextSibling;
      passed.remove();
    }
    if (node === place) place = node.nextSibling;
    else parent.insertBefore(node, place);
    if (node !== model) imitate(node, model);
  }
}

/**
 * Nodes without a key, or with the same one, are told apart by their order.
 * @param {Node[]} nodes
 */
function byIdentity(nodes) {
  /** @type {Map<string, number>} */
  const seen = new Map();
  return new Map(nodes.map(node => {
    const kind = `${node.nodeName} ${node instanceof HTMLElement && node.dataset.key || ""}`, count = seen.get(kind) ?? 0;
    seen.set(kind, count + 1);
    return [`${count} ${kind}`, node];
  }));
}

/** @param {Node} node */
function inUse(node) {
  const selection = getSelection();
  return node.contains(document.activeElement) || selection !== null && !selection.isCollapsed && selection.containsNode(node, true);
}

/**
 * @param {Node} node
 * @param {Node} model
 */
function imitate(node, model) {
  if (!(node instanceof HTMLElement && model instanceof HTMLElement)) {
    if (node.nodeValue !== model.nodeValue) node.nodeValue = model.nodeValue;
    return;
  }
  for (const name of node.getAttributeNames()) {
    // The reader decides what is open.
    if (!model.hasAttribute(name) && name !== "open") node.removeAttribute(name);
  }
  for (const {name, value} of model.attributes) {
    if (node.getAttribute(name) === value) continue;
    // The content security policy forbids the attribute, but not the property.
    if (name === "style") node.style.cssText = value;
    else node.setAttribute(name, value);
  }
  update(node, [...model.childNodes]);
}
