// @ts-check

import {element, keyed, table} from "./elements.js";
import {jobTable} from "./jobs.js";
import {serverTable} from "./postgres.js";
import {badge, lastChange, problemList} from "./summary.js";
import {taskTables} from "./tasks.js";
import {duration, relative, timestamp} from "./time.js";
import {ending, kindOf, timeline} from "./timeline.js";

/**
 * @import {Freshness, Present} from "./freshness.js"
 * @import {Job} from "./jobs.js"
 * @import {Servers} from "./postgres.js"
 * @import {Summary} from "./summary.js"
 * @import {Tasks} from "./tasks.js"
 * @import {Term} from "./timeline.js"
 * @typedef {{id: string, role: string, healthy: boolean, cordoned: boolean, address: string, priority: number,
 *   metadata?: Record<string, string>, reason?: string, since?: string, next_try?: string, warning?: string, outdated?: boolean}} Member
 * @typedef {{by?: string, at: string, reason?: string}} Note
 * @typedef {{active: {token: number, since: string} | null, members: Member[] | null, shared_ids?: string[], paused: boolean,
 *   pause_note?: Note, cordoned: string[] | null, cordon_notes?: Record<string, Note>, unfenced?: {id: string}[]}} Status
 * @typedef {{summary: Summary, status: Freshness & {value: Status}, history: Freshness & {value: Term[] | null},
 *   jobs: Freshness & {value: Job[] | null}, tasks?: Freshness & {value: Tasks | null}, postgres?: Freshness & {value: Servers | null}}} Group
 */

const latestTerms = 10, timelineTerms = 20;

/**
 * @param {Member} member
 * @param {number} now
 */
function condition({healthy, cordoned, reason, since, next_try: next}, now) {
  if (!reason) return healthy ? "healthy" : element("span", "bad", "unhealthy");
  return element("div", "", element("span", healthy && cordoned ? "warn" : "bad", reason),
    element("p", "note", ...since ? ["since ", relative(since, now)] : [], ...next && Date.parse(next) > now ? ["; next try ", relative(next, now)] : []));
}

/**
 * @param {Member[]} members
 * @param {string[]} sharedIDs
 * @param {number} now
 */
function memberTable(members, sharedIDs, now) {
  if (!members.length) return element("p", "note", "No members.");
  return table(["Member", "Role", "Health", "Priority", "Address", "Metadata"], members.map(member => ({key: member.id, cells: [
    element("div", "", member.id,
      ...sharedIDs.includes(member.id) ? [element("p", "warn", "shares its ID")] : [],
      ...member.outdated ? [element("p", "note", "runs an older baton")] : []),
    member.cordoned ? element("span", "warn", `${member.role}, cordoned`) : element("span", member.role === "active" ? "good" : "", member.role),
    element("div", "", condition(member, now), ...member.warning ? [element("p", "warn", member.warning)] : []),
    String(member.priority),
    member.address,
    Object.entries(member.metadata ?? {}).map(pair => pair.join("=")).join(" "),
  ]})));
}

/**
 * What the members' rows leave out.
 * @param {Status} status
 * @param {number} now
 */
function restrictions({paused, pause_note: pauseNote, cordoned, cordon_notes: cordonNotes = {}, members, unfenced = []}, now) {
  /**
   * @param {string} text
   * @param {Note} [note]
   */
  const line = (text, note) => element("p", "warn", text,
    ...note?.at ? [note.by ? ` by ${note.by} ` : " ", relative(note.at, now), note.reason ? `: ${note.reason}` : ""] : []);
  const absent = (cordoned ?? []).filter(id => !members?.some(member => member.id === id));
  return [
    ...paused ? [line("Failover was paused", pauseNote)] : [],
    ...absent.map(id => line(`${id} is absent, and was cordoned`, cordonNotes[id])),
    ...unfenced.map(({id}) => element("p", "bad", `A fence is owed for ${id || "a forgotten holder"}`)),
  ];
}

/**
 * @param {Term[]} terms newest first
 * @param {boolean} stale
 */
function termTable(terms, stale) {
  return table(["Started", "Member", "After a gap of", "Lasted", "End"], terms.map(term => ({key: term.started, cells: [
    element("time", "", timestamp(term.started)),
    term.id,
    term.gap_ms === null ? "" : duration(term.gap_ms),
    term.ended ? duration(Date.parse(term.ended) - Date.parse(term.started)) : "",
    term.ended ? element("span", kindOf(term) === "clean" ? "" : "bad", ending(term)) : stale ? "not known" : element("span", "good", "in progress"),
  ]})));
}

/**
 * @param {Group["history"]} history
 * @param {Present} present
 */
function terms(history, present) {
  const all = history.value ?? [], stale = present.isStale(history), newestFirst = [...all].reverse();
  if (!all.length || !history.read) return history.read ? [element("p", "note", "No member has been active.")] : [];
  const older = newestFirst.slice(latestTerms);
  return [
    timeline(all.slice(-timelineTerms), present.now, Date.parse(history.read), stale),
    termTable(newestFirst.slice(0, latestTerms), stale),
    ...older.length ? [element("details", "", element("summary", "", "Older terms"), termTable(older, stale))] : [],
  ];
}

/**
 * The parts of a group, which are read apart and so differ in age.
 * @param {Group} group
 * @returns {Freshness[]}
 */
export const partsOf = ({summary, status, history, jobs, tasks, postgres}) => summary.role === "moved" ? [status]
  : [status, history, jobs, ...tasks ? [tasks] : [], ...postgres ? [postgres] : []];

/**
 * @param {Group} group
 * @param {Present} present
 */
export function groupPage({summary, status, history, jobs, tasks, postgres}, present) {
  const {now} = present, {active, members, shared_ids: sharedIDs = []} = status.value;
  /**
   * @param {string} name
   * @param {Freshness} data
   * @param {Node[]} children
   */
  const section = (name, data, ...children) => keyed(name, element("section", present.isStale(data) ? "stale" : "",
    element("div", "heading", element("h3", "", name), ...present.note(data)), ...children));
  /** @param {Freshness} data */
  const unknown = data => !data.read || Boolean(data.error);
  const top = element("section", `level-${summary.level}${present.isStale(summary) ? " stale" : ""}`,
    element("div", "heading", element("h2", "", summary.group), badge(summary, present.isStale(status)),
      ...active ? [element("span", "note", "took the role ", relative(active.since, now), `, token ${active.token}`)] : []),
    ...problemList(summary.problems ?? []),
    ...summary.change ? [lastChange(summary.change, now)] : []);
  if (summary.level === "moved") return [top];
  return [
    top,
    section("Members", status, ...members ? [memberTable(members, sharedIDs, now)] : [], ...restrictions(status.value, now)),
    ...postgres ? [section("PostgreSQL", postgres, ...postgres.value ? serverTable(postgres.value) : [])] : [],
    ...jobs.value?.length || unknown(jobs) ? [section("Jobs", jobs, ...jobs.value?.length ? [jobTable(jobs.value, now)] : [])] : [],
    ...tasks && (tasks.value || unknown(tasks)) ? [section("Tasks", tasks, ...tasks.value ? taskTables(tasks.value, now) : [])] : [],
    section("Terms", history, ...terms(history, present)),
  ];
}
