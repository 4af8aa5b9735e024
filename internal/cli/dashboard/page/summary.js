// @ts-check

// What the overview and a group's page both say of a group.

import {element} from "./elements.js";
import {relative} from "./time.js";

/**
 * @import {Freshness} from "./freshness.js"
 * @typedef {"bad" | "warn" | "unread" | "good" | "idle" | "moved"} Level
 * @typedef {{level: Level, text: string}} Problem
 * @typedef {{at: string, from: string, to?: string, reason: string}} Change
 * @typedef {Freshness & {group: string, level: Level, role: Level, active?: {id: string, starting?: boolean}, problems?: Problem[],
 *   members?: string[], change?: Change, work?: string}} Summary
 */

/**
 * @param {number} count
 * @param {string} noun
 */
export const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

/**
 * @param {Summary} summary
 * @param {boolean} stale
 */
export function badge({role, active, error}, stale) {
  if (role === "moved") return element("span", "badge moved", "moved");
  if (role === "unread") return element("span", "badge idle", error ? "unreadable" : "reading");
  if (stale) return element("span", "badge idle", active ? `${active.id} was last known to be active` : "no member is known to be active");
  if (!active) return element("span", `badge ${role}`, role === "idle" ? "free" : "no active member");
  return active.starting ? element("span", "badge warn", `${active.id} is starting`) : element("span", "badge good", `${active.id} is active`);
}

/** @param {Problem[]} problems */
export function problemList(problems) {
  return problems.length ? [element("ul", "problems", ...problems.map(({level, text}) => element("li", level, text)))] : [];
}

/**
 * @param {Change} change
 * @param {number} now
 */
export function lastChange({at, from, to, reason}, now) {
  const what = !to ? `${from} left the role ` : to === from ? `${from} began a new term ` : `Moved from ${from} to ${to} `;
  return element("p", "change", what, relative(at, now), ": ", element("span", "reason", reason));
}
