// @ts-check

import {element, keyed, withAttributes} from "./elements.js";
import {duration, roughly, timestamp} from "./time.js";

/**
 * @typedef {{id: string, token: number, started: string, ended: string | null, reason: string,
 *   clean: boolean, gap_ms: number | null, count?: number, failed?: boolean}} Term
 */

const legend = {
  present: "present term", clean: "ended clean", unclean: "failed, or ended unclean", repeated: "repeated failures", vacant: "not active", unknown: "not known",
};

/** @param {Term} term */
export function kindOf({ended, clean, failed, count = 1}) {
  if (!ended) return "present";
  if (count > 1) return "repeated";
  return clean && !failed ? "clean" : "unclean";
}

/** @param {Term} term */
export const ending = ({clean, reason, count = 1}) => `${clean ? "clean" : "unclean"}: ${reason}${count > 1 ? ` (${count} times)` : ""}`;

/**
 * @param {Term} term
 * @param {number} end
 * @param {boolean} stale
 */
function describe(term, end, stale) {
  const lasted = duration(end - Date.parse(term.started));
  const rest = term.ended ? `for ${lasted}. Ended ${ending(term)}` : stale ? `for at least ${lasted}` : `for ${lasted} so far`;
  return `${term.id} from ${timestamp(term.started)}, ${rest}. Token ${term.token}.`;
}

/**
 * @param {Term[]} terms oldest first
 * @param {number} now
 * @param {number} known is when the terms were read. No bar goes past it.
 * @param {boolean} stale
 */
export function timeline(terms, now, known, stale) {
  const from = Math.min(...terms.map(term => Date.parse(term.started))), to = stale ? now : known;
  const share = (/** @type {number} */ at) => Math.max(Math.min(100 * (at - from) / Math.max(to - from, 1), 100), 0);
  /**
   * @param {string} className
   * @param {number} start
   * @param {number} end
   * @param {string} text
   */
  const bar = (className, start, end, text) => {
    const made = withAttributes(element("span", className), {tabindex: "0", role: "img", "aria-label": text});
    made.style.cssText = `left: min(${share(start)}%, 100% - 4px); right: ${100 - share(end)}%`;
    // A title would be out of reach of a finger and of the keyboard.
    return [made, element("span", share(start) + share(end) > 100 ? "tip right" : "tip", text)];
  };
  const lanes = [...new Set(terms.map(term => term.id))].sort().flatMap(id => [
    keyed(id, element("span", "", id)),
    keyed(id, element("div", "lane",
      ...terms.filter(term => term.id === id).map(term => {
        const end = term.ended ? Date.parse(term.ended) : known;
        return keyed(term.started, element("span", "", ...bar(`term ${kindOf(term)}`, Date.parse(term.started), end, describe(term, end, stale))));
      }),
      ...stale ? bar("term unknown", known, now, `Nothing is known of the last ${roughly(now - known)}.`) : [])),
  ]);
  return element("div", "timeline", ...lanes,
    element("div", "axis", element("span", "", `${roughly(now - from)} ago`), element("span", "", stale || now - known < 2e3 ? "now" : `${roughly(now - known)} ago`)),
    element("div", "legend", ...Object.entries(legend).map(([kind, text]) => element("span", "", element("span", `swatch ${kind}`), text))));
}
