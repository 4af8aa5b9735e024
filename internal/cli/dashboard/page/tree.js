// @ts-check

import {byID, element, keyed, link, table} from "./elements.js";
import {timestamp} from "./time.js";
import {update} from "./update.js";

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
const nodeLink = (text, path) => link(text, `#${new URLSearchParams({path})}`);

/** @param {string} path */
function trail(path) {
  const names = path.split("/").filter(Boolean);
  return [nodeLink("root", "/"), ...names.flatMap((name, i) => [document.createTextNode(" / "), nodeLink(name, `/${names.slice(0, i + 1).join("/")}`)])];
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
    table(["Kind", "Bytes", "Version", "Children", "Created", "Modified"], [{key: "node", cells: [
      node.owner ? `ephemeral, session ${node.owner}` : "persistent", String(node.size), String(node.version), String(node.children),
      timestamp(node.created), timestamp(node.modified),
    ]}]),
    ...node.size ? [element("pre", "", node.data ?? node.data_base64 ?? "")] : [],
    element("p", "note", notes.join(" ")),
    element("ul", "children", ...names.map(name => keyed(name, element("li", "", nodeLink(name, `${prefix}/${name}`))))),
  ];
}

async function refresh() {
  const path = wanted();
  /** @type {Answer} */
  let answer;
  try {
    answer = await (await fetch(`node.json?${new URLSearchParams({path})}`, {signal: AbortSignal.timeout(6000)})).json();
  } catch {
    answer = {store: "", error: "baton ui does not answer"};
  }
  if (path !== wanted()) return;
  update(byID("store"), [document.createTextNode(answer.store)]);
  update(byID("path"), trail(path));
  const trouble = answer.error ?? (answer.node?.stale ? "This may be out of date: the ZooKeeper server has no quorum" : "");
  Object.assign(byID("trouble"), {hidden: !trouble, textContent: trouble});
  update(byID("node"), describe(answer));
}

async function keepFresh() {
  if (!document.hidden) await refresh();
  setTimeout(keepFresh, refreshMs);
}

window.addEventListener("hashchange", refresh);
keepFresh();
