// @ts-check

/** @typedef {Node | string} Child */

/**
 * Strings become text nodes, so nothing that was stored is ever parsed as markup.
 * @param {string} tag
 * @param {string} className
 * @param {...Child} children
 */
export function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

/**
 * @param {HTMLElement} target
 * @param {Record<string, string>} attributes
 */
export function withAttributes(target, attributes) {
  for (const [name, value] of Object.entries(attributes)) target.setAttribute(name, value);
  return target;
}

/**
 * Names an element among its siblings, so that update finds it again wherever it has moved.
 * @param {string} key
 * @param {HTMLElement} target
 */
export const keyed = (key, target) => withAttributes(target, {"data-key": key});

/**
 * @param {string} text
 * @param {string} href
 */
export const link = (text, href) => withAttributes(element("a", "", text), {href});

/**
 * A phone shows each row as a block, so every cell has its heading too.
 * @param {string[]} headings
 * @param {{key: string, cells: Child[], className?: string}[]} rows
 */
export function table(headings, rows) {
  return element("table", "",
    element("thead", "", element("tr", "", ...headings.map(heading => element("th", "", heading)))),
    element("tbody", "", ...rows.map(({key, cells, className = ""}) => keyed(key, element("tr", className,
      ...cells.map((cell, i) => withAttributes(element("td", "", ...cell === "" ? [] : [cell]), {"data-heading": headings[i]})))))));
}

/** @param {string} id */
export const byID = id => /** @type {HTMLElement} */ (document.getElementById(id));
