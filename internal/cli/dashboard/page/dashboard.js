// @ts-check

import {byID, element} from "./elements.js";
import {oldest, Present} from "./freshness.js";
import {groupPage, partsOf} from "./group.js";
import {overview} from "./overview.js";
import {counted} from "./summary.js";
import {update} from "./update.js";

/**
 * @import {Freshness} from "./freshness.js"
 * @import {Group} from "./group.js"
 * @import {Summary} from "./summary.js"
 * @typedef {{store: string, now: string, tree: boolean, list: Freshness, groups?: Summary[], group?: Group}} State
 */

const refreshMs = 1000, timeoutMs = 8000;

const address = new URLSearchParams(location.search), name = address.get("group");
const filter = /** @type {HTMLInputElement} */ (byID("filter"));

/** @type {State | undefined} */
let state;
// The server's clock is used, as of when it was asked, so an age is never too low.
let clockOffset = 0;
let unanswered = false;

/**
 * @param {string} id
 * @param {string} text
 */
function setText(id, text) {
  byID(id).hidden = !text;
  update(byID(id), [document.createTextNode(text)]);
}

/**
 * @param {State} state
 * @param {Present} present
 */
function content({list, groups = [], group}, present) {
  if (group) return groupPage(group, present);
  if (!list.read && !groups.length) return [element("p", "note", "Waiting for the store.")];
  return name === null ? overview(groups, address, present) : [element("p", "note", `The store has no group "${name}".`)];
}

function render() {
  const present = new Present(Date.now() + clockOffset, unanswered ? "baton ui does not answer" : state?.list.error ?? "");
  const shown = state?.group ? partsOf(state.group) : state?.groups ?? [];
  const dated = shown.length || !state ? shown : [state.list];
  setText("trouble", present.warning(dated, stale => state?.groups?.length ? `The data of ${counted(stale, "group")}` : "Some of this"));
  if (!state) return;
  setText("store", state.store);
  setText("age", present.age({read: oldest(dated)}));
  byID("nodes").hidden = !state.tree;
  update(byID("content"), content(state, present));
}

async function refresh() {
  const asked = Date.now();
  try {
    const response = await fetch(name === null ? "state.json" : `state.json?${new URLSearchParams({group: name})}`, {signal: AbortSignal.timeout(timeoutMs)});
    if (!response.ok) throw new Error(response.statusText);
    state = /** @type {State} */ (await response.json());
    clockOffset = Date.parse(state.now) - asked;
    unanswered = false;
  } catch {
    unanswered = true;
  }
}

async function keepFresh() {
  if (!document.hidden) {
    // The ages go on rising while an answer is overdue.
    const overdue = setInterval(render, refreshMs);
    await refresh();
    clearInterval(overdue);
    render();
  }
  setTimeout(keepFresh, refreshMs);
}

/** @param {Record<string, string>} changes */
function changeAddress(changes) {
  for (const [key, value] of Object.entries(changes)) {
    if (value) address.set(key, value);
    else address.delete(key);
  }
  history.replaceState(null, "", address.size ? `?${address}` : location.pathname);
  render();
}

document.title = name === null ? "baton" : `${name} - baton`;
byID("all").hidden = name === null;
filter.hidden = name !== null;
filter.value = address.get("filter") ?? "";
filter.addEventListener("input", () => changeAddress({filter: filter.value, page: ""}));
byID("content").addEventListener("click", ({target}) => {
  if (!(target instanceof HTMLElement) || !target.dataset.page) return;
  changeAddress({page: target.dataset.page});
  scrollTo(0, 0);
});
document.addEventListener("visibilitychange", render);
keepFresh();
