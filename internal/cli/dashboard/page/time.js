// @ts-check

import {element, withAttributes} from "./elements.js";

/** @param {number} ms */
export function duration(ms) {
  if (ms < 1e3) return `${Math.max(Math.round(ms), 0)}\u00a0ms`;
  return ms < 10e3 ? `${(ms / 1e3).toFixed(1)}\u00a0s` : roughly(ms);
}

/** @param {number} ms */
export function roughly(ms) {
  if (ms < 120e3) return `${Math.max(Math.round(ms / 1e3), 0)}\u00a0s`;
  if (ms < 7200e3) return `${Math.round(ms / 60e3)}\u00a0min`;
  return ms < 172800e3 ? `${Math.round(ms / 3600e3)}\u00a0h` : `${Math.round(ms / 86400e3)}\u00a0days`;
}

// Swedish has the ISO form, which cannot be misread.
const local = new Intl.DateTimeFormat("sv", {dateStyle: "short", timeStyle: "medium"});

/** @param {string} at */
export const timestamp = at => local.format(Date.parse(at));

/**
 * @param {string} at
 * @param {number} now
 */
export function relative(at, now) {
  const ago = now - Date.parse(at);
  return withAttributes(element("time", "", ago < -500 ? `in ${roughly(-ago)}` : `${roughly(ago)} ago`), {datetime: at, title: timestamp(at)});
}
