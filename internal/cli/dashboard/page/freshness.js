// @ts-check

import {element} from "./elements.js";
import {roughly} from "./time.js";

/**
 * When something was last read from the store, and why it could not be read since.
 * @typedef {{read?: string, error?: string, incomplete?: boolean}} Freshness
 */

const staleAfterMs = 15e3;

/** What the page knows of the present: the time by the clock of baton ui, and whether new data can arrive. */
export class Present {
  /**
   * @param {number} now
   * @param {string} outage is why nothing can be read, or empty
   */
  constructor(now, outage) {
    this.now = now;
    this.outage = outage;
  }

  /** @param {Freshness} data */
  isStale({read, error}) {
    return Boolean(this.outage || error || read && this.now - Date.parse(read) > staleAfterMs);
  }

  /** @param {Freshness} data */
  age({read}) {
    return read ? `read ${roughly(this.now - Date.parse(read))} ago` : "not read yet";
  }

  /**
   * Says how old the data is, unless it is fresh. An outage has the banner to explain it.
   * @param {Freshness} data
   */
  note(data) {
    if (data.read && !this.isStale(data)) return data.incomplete ? [element("p", "age", "not all read yet")] : [];
    return [element("p", "age", this.age(data), data.error && !this.outage ? `: ${data.error}` : "")];
  }

  /**
   * The banner's text, which is empty while all is fresh.
   * @param {Freshness[]} all
   * @param {(stale: number) => string} subject
   */
  warning(all, subject) {
    const stale = all.filter(data => this.isStale(data)), read = oldest(stale);
    if (!this.outage && !stale.length) return "";
    const age = read ? ` It is up to ${roughly(this.now - Date.parse(read))} old.` : "";
    const cause = this.outage || stale.find(data => data.error)?.error || "the store is slow to answer";
    return `${this.outage ? "This" : subject(stale.length)} may be out of date: ${cause}.${age}`;
  }
}

/** @param {Freshness[]} all */
export function oldest(all) {
  return all.flatMap(({read}) => read ?? []).sort((a, b) => Date.parse(a) - Date.parse(b)).at(0);
}
