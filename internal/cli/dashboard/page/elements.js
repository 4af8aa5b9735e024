// @ts-check

/**
 * Strings become text nodes, so nothing that was stored is ever parsed as markup.
 * @param {string} tag
 * @param {string} className
 * @param {...(Node | string)} children
 */
export function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), {className});
  made.append(...children);
  return made;
}

/**
 * @param {string[]} headings
 * @param {(Node | string)[][]} rows
 */
export function table(headings, rows) {
  return element("table", "",
    element("tr", "", ...headings.map(heading => element("th", "", heading))),
    ...rows.map(row => element("tr", "", ...row.map(cell => element("td", "", cell)))));
}

/** @param {string} id */
export const byID = id => /** @type {HTMLElement} */ (document.getElementById(id));

export const noQuorum = "the ZooKeeper server has no quorum";
