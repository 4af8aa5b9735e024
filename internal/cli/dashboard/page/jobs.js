// @ts-check

import {element, keyed, table, withAttributes} from "./elements.js";
import {duration, relative, timestamp} from "./time.js";

/**
 * @typedef {{scheduled: string, level: string, why: string, member: string, duration_ms?: number}} Run
 * @typedef {{name: string, label: string, schedule: string, zone: string, disabled?: string, running?: boolean, next?: string,
 *   last?: Run, recent?: Run[], error?: string}} Job
 */

/** @param {Run} run */
function describe({scheduled, why, member, duration_ms: ms}) {
  return `${timestamp(scheduled)}: ${why}, on ${member}${ms === undefined ? "" : `, in ${duration(ms)}`}`;
}

/** @param {Run[]} runs oldest first */
function recentRuns(runs) {
  return element("div", "runs", ...runs.map(run => keyed(run.scheduled, element("span", "",
    withAttributes(element("span", `run ${run.level}`), {tabindex: "0", role: "img", "aria-label": describe(run)}),
    element("span", "tip right", describe(run))))));
}

/**
 * @param {Job[]} jobs with problems first
 * @param {number} now
 */
export function jobTable(jobs, now) {
  return table(["Job", "Schedule", "Last outcome", "Next", "Recent runs"], jobs.map(({name, label, schedule, zone, disabled, running, next, last, recent = [], error}) => ({key: name, cells: [
    element("div", "", label, ...label === name ? [] : [element("p", "note", name)]),
    element("div", "", element("code", "", schedule), element("p", "note", zone)),
    element("div", "",
      ...error ? [element("span", "bad", error)] : last ? [element("span", last.level, last.why), element("p", "note", relative(last.scheduled, now))] : ["none yet"],
      ...running ? [element("p", "note", "running now")] : []),
    disabled ? element("span", "warn", disabled) : next ? element("span", "", Date.parse(next) - now > 500 ? "" : "due ", relative(next, now)) : "never",
    recent.length ? recentRuns(recent) : "",
  ]})));
}
