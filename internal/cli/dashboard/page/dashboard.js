// @ts-check

import {byID, element, noQuorum, table} from "./elements.js";

/**
 * @typedef {{id: string, role: string, healthy: boolean, cordoned: boolean, address: string,
 *   priority: number, metadata?: Record<string, string>}} Member
 * @typedef {{id: string, token: number, started: string, ended: string | null, reason: string,
 *   clean: boolean, gap_ms: number | null, stale?: boolean}} Term
 * @typedef {{backlog: number, workers: {id: string, capacity: number, running: number}[]}} Tasks
 * @typedef {{group: string, paused: boolean, cordoned: string[] | null, members: Member[] | null,
 *   active: {id: string, token: number, starting: boolean} | null, history: Term[] | null,
 *   unfenced?: {id: string}[], tasks?: Tasks, error?: string, stale?: boolean, last_active?: {id: string}}} Group
 * @typedef {{store: string, now: string, error?: string, stale?: boolean, tree: boolean, groups: Group[]}} State
 */

const refreshMs = 500;
const timelineTerms = 20;

/** @param {number} ms */
function duration(ms) {
  if (ms < 1e3) return `${Math.max(ms, 0)} ms`;
  if (ms < 120e3) return `${(ms / 1e3).toFixed(1)} s`;
  if (ms < 7200e3) return `${Math.round(ms / 60e3)} min`;
  return ms < 172800e3 ? `${Math.round(ms / 3600e3)} h` : `${Math.round(ms / 86400e3)} days`;
}

/** @param {Group} group */
function heading({group, active, paused, cordoned, members, unfenced, error, stale, last_active: last}) {
  const parts = [element("h2", "", group)];
  if (error) parts.push(element("span", "bad", error));
  else if (stale) parts.push(element("span", "badge warn", last ? `${last.id} was last known to be active` : "no member is known to be active"));
  else if (!active) parts.push(element("span", "badge bad", "no active member"));
  else if (active.starting) parts.push(element("span", "badge warn", `${active.id} is starting`));
  else parts.push(element("span", "badge good", `${active.id} is active`));
  if (paused) parts.push(element("span", "badge warn", "failover paused"));
  if (unfenced) parts.push(element("span", "badge bad", `fence owed for ${unfenced.map(({id}) => id || "an unknown holder").join(", ")}`));
  if (active) parts.push(element("span", "note", `token ${active.token}`));
  if (active && !members?.some(member => member.role === "active")) parts.push(element("span", "warn", "not registered, but its lease is valid"));
  const absent = (cordoned ?? []).filter(id => !members?.some(member => member.id === id));
  if (absent.length) parts.push(element("span", "warn", `cordoned and absent: ${absent.join(", ")}`));
  return element("div", "heading", ...parts);
}

/** @param {Member[]} members */
function memberTable(members) {
  if (!members.length) return element("p", "note", "No members.");
  return table(["Member", "Role", "Health", "Priority", "Address", "Metadata"], members.map(member => [
    member.id,
    member.cordoned ? element("span", "warn", `${member.role}, cordoned`) : element("span", member.role === "active" ? "good" : "", member.role),
    member.healthy ? "healthy" : element("span", "bad", "unhealthy"),
    String(member.priority),
    member.address,
    Object.entries(member.metadata ?? {}).map(pair => pair.join("=")).join(" "),
  ]));
}

/**
 * @param {Term[]} terms
 * @param {number} now
 */
function timeline(terms, now) {
  if (!terms.length) return element("div", "");
  const from = Math.min(...terms.map(term => Date.parse(term.started)));
  const share = (/** @type {number} */ at) => Math.min(100 * (at - from) / Math.max(now - from, 1), 100);
  const lanes = [...new Set(terms.map(term => term.id))].sort().flatMap(id => [
    element("span", "", id),
    element("div", "lane", ...terms.filter(term => term.id === id).map(term => {
      const bar = element("span", `term ${!term.ended ? term.stale ? "" : "present" : term.clean ? "" : "unclean"}`);
      bar.style.left = `${share(Date.parse(term.started))}%`;
      bar.style.right = `${100 - share(term.ended ? Date.parse(term.ended) : now)}%`;
      return bar;
    })),
  ]);
  const axis = element("div", "axis", element("span", "", `${duration(now - from)} ago`), element("span", "", "now"));
  return element("div", "timeline", ...lanes, axis);
}

/** @param {Term[]} history */
function historyTable(history) {
  return table(["Started", "Member", "After a gap of", "Lasted", "End"], [...history].reverse().map(term => [
    new Date(term.started).toLocaleString(),
    term.id,
    term.gap_ms === null ? "" : duration(term.gap_ms),
    term.ended ? duration(Date.parse(term.ended) - Date.parse(term.started)) : "",
    term.ended ? element("span", term.clean ? "" : "bad", `${term.clean ? "clean" : "unclean"}: ${term.reason}`)
      : term.stale ? element("span", "warn", "unknown") : element("span", "good", "in progress"),
  ]));
}

/** @param {Tasks} tasks */
function taskSummary({backlog, workers}) {
  return [
    element("p", backlog && !workers.length ? "bad" : "", `Tasks waiting: ${backlog.toLocaleString("en")}. Workers: ${workers.length}.`),
    ...workers.length ? [table(["Worker", "Running", "Capacity"], workers.map(w => [w.id, String(w.running), String(w.capacity || "draining")]))] : [],
  ];
}

/** A group's part of the page. Only its timeline is redrawn while nothing changes, so text stays selected. */
class Card {
  top = element("div", "");
  chart = element("div", "");
  past = element("div", "");
  section = element("section", "", this.top, this.chart, element("details", "", element("summary", "", "Terms"), this.past));
  shown = "";

  /**
   * @param {Group} group
   * @param {number} now
   */
  update(group, now) {
    const history = group.history ?? [], content = JSON.stringify(group);
    this.chart.replaceChildren(timeline(history.slice(-timelineTerms), now));
    if (content === this.shown) return;
    this.shown = content;
    this.top.replaceChildren(heading(group), memberTable(group.members ?? []), ...group.tasks ? taskSummary(group.tasks) : []);
    this.past.replaceChildren(historyTable(history));
  }
}

/** @type {Map<string, Card>} */
let cards = new Map();

/** @param {State} state */
function render(state) {
  byID("store").textContent = state.store;
  byID("nodes").hidden = !state.tree;
  cards = new Map(state.groups.map(({group}) => [group, cards.get(group) ?? new Card()]));
  for (const group of state.groups) cards.get(group.group)?.update(group, Date.parse(state.now));
  const main = byID("groups"), sections = [...cards.values()].map(card => card.section);
  if (!sections.length) main.replaceChildren(element("p", "note", "No groups."));
  else if (sections.length !== main.children.length || sections.some((section, i) => section !== main.children[i])) main.replaceChildren(...sections);
}

async function refresh() {
  let trouble;
  try {
    /** @type {State} */
    const state = await (await fetch("state.json", {signal: AbortSignal.timeout(5000)})).json();
    render(state);
    trouble = state.error ?? (state.stale ? noQuorum : "");
  } catch {
    trouble = "baton ui does not answer";
  }
  Object.assign(byID("trouble"), {hidden: !trouble, textContent: trouble ? `This may be out of date: ${trouble}` : ""});
  byID("groups").classList.toggle("stale", Boolean(trouble));
  setTimeout(refresh, refreshMs);
}

refresh();
