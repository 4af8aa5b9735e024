// @ts-check

import {byID, element, noQuorum, table} from "./elements.js";

/**
 * @typedef {{path: string, data?: string, data_base64?: string, size: number, version: number,
 *   created: string, modified: string, czxid: string, owner?: string, children: number, stale?: boolean}} ZNode
 * @typedef {{store: string, error?: string, node?: ZNode, names?: string[], cut?: boolean}} Answer
 */

const refreshMs = 2000;

const wanted = () => new URLSearchParams(location.hash.slice(1)).get("path") ?? "/";

/**
 * @param {string} text
 * @param {string} path
 */
const link = (text, path) => Object.assign(element("a", "", text), {href: `#${new URLSearchParams({path})}`});

/** @param {string} path */
function trail(path) {
  const names = path.split("/").filter(Boolean);
  return [link("root", "/"), ...names.flatMap((name, i) => [" / ", link(name, `/${names.slice(0, i + 1).join("/")}`)])];
}

/** @param {Answer} answer */
function describe({node, names = [], cut}) {
  if (!node) return [];
  const prefix = node.path === "/" ? "" : node.path;
  const notes = [
    node.data_base64 ? "The data is not text, so it is shown in Base64." : "",
    cut ? "Only the start of the data is shown; baton zk get prints all." : "",
    names.length < node.children ? `Only the first ${names.length} children are shown; baton zk tree lists all.` : "",
  ];
  return [
    table(["Kind", "Bytes", "Version", "Children", "Created", "Modified"], [[
      node.owner ? `ephemeral, session ${node.owner}` : "persistent", String(node.size), String(node.version), String(node.children),
      new Date(node.created).toLocaleString(), new Date(node.modified).toLocaleString(),
    ]]),
    ...node.size ? [element("pre", "", node.data ?? node.data_base64 ?? "")] : [],
    element("p", "note", notes.join(" ")),
    element("ul", "children", ...names.map(name => element("li", "", link(name, `${prefix}/${name}`)))),
  ];
}

let shown = "";

async function refresh() {
  const path = wanted();
  /** @type {Answer} */
  let answer;
  try {
    answer = await (await fetch(`node.json?${new URLSearchParams({path})}`, {signal: AbortSignal.timeout(6000)})).json();
  } catch {
    answer = {store: "", error: "baton ui does not answer"};
  }
  // Drawing the same again would undo the reader's selection.
  const latest = JSON.stringify([path, answer]);
  if (path !== wanted() || latest === shown) return;
  shown = latest;
  byID("store").textContent = answer.store;
  byID("path").replaceChildren(...trail(path));
  const trouble = answer.error ?? (answer.node?.stale ? `This may be out of date: ${noQuorum}` : "");
  Object.assign(byID("trouble"), {hidden: !trouble, textContent: trouble});
  byID("node").replaceChildren(...describe(answer));
}

async function keepFresh() {
  if (!document.hidden) await refresh();
  setTimeout(keepFresh, refreshMs);
}

window.addEventListener("hashchange", refresh);
keepFresh();
