// @ts-check

import {element, keyed, table} from "./elements.js";
import {relative} from "./time.js";

/**
 * @typedef {{id: string, attempt: number, worker: string, error: string, stderr?: string, at: string}} Failure
 * @typedef {{backlog: number, retrying: number, done: number, failed: number, cancelled: number, partial?: boolean,
 *   workers: {id: string, capacity: number, running: number}[], failures?: Failure[], retries?: Failure[]}} Tasks
 */

/**
 * @param {string} title
 * @param {string} when
 * @param {Failure[]} failures
 * @param {number} now
 */
function failureTable(title, when, failures, now) {
  if (!failures.length) return [];
  return [keyed(title, element("div", "", element("h4", "", title), table(["Task", when, "Attempt", "Worker", "Error"],
    failures.map(({id, at, attempt, worker, error, stderr}) => ({key: id, cells: [
      element("code", "", id), relative(at, now), String(attempt), worker,
      element("div", "", element("span", "bad", error), ...stderr ? [element("pre", "tail", stderr)] : []),
    ]})))))];
}

/**
 * @param {Tasks} tasks
 * @param {number} now
 */
export function taskTables({backlog, retrying, done, failed, cancelled, partial, workers, failures = [], retries = []}, now) {
  /**
   * @param {string} label
   * @param {number} count
   */
  const figure = (label, count, className = "") => element("li", count ? className : "", element("strong", "", count.toLocaleString("en")), ` ${label}`);
  return [
    element("ul", "figures",
      figure("waiting", backlog - retrying), figure("waiting to retry", retrying, "warn"),
      figure("running", workers.reduce((sum, worker) => sum + worker.running, 0)),
      figure("done", done), figure("failed", failed, "bad"), figure("cancelled", cancelled)),
    ...partial ? [element("p", "warn", "The counts of ended tasks leave out older ones.")] : [],
    ...failureTable("Latest failures", "Failed", failures, now),
    ...failureTable("Retries that wait", "Due", retries, now),
    element("h4", "", "Workers"),
    workers.length ? table(["Worker", "Running", "Capacity"], workers.map(w => ({key: w.id, cells: [w.id, String(w.running), String(w.capacity || "draining")]})))
      : element("p", "note", "No workers."),
  ];
}
