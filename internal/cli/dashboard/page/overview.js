// @ts-check

import {element, keyed, link, table, withAttributes} from "./elements.js";
import {badge, counted, lastChange, problemList} from "./summary.js";

/**
 * @import {Present} from "./freshness.js"
 * @import {Summary} from "./summary.js"
 */

const pageLength = 50, problemsShown = 2;

/**
 * @param {Summary} summary
 * @param {string[]} words
 */
function matches({group, members = [], problems = [], work = "", error = ""}, words) {
  const text = [group, ...members, ...problems.map(problem => problem.text), work, error].join(" ").toLowerCase();
  return words.every(word => text.includes(word));
}

/**
 * @param {Summary[]} groups
 * @param {Present} present
 */
function totals(groups, present) {
  /** @param {Summary} group */
  const kind = group => {
    if (group.level === "bad" || group.level === "warn") return group.level;
    return present.isStale(group) ? "stale" : group.level === "unread" ? "unread" : "good";
  };
  const labels = {bad: "failing", warn: "with a warning", stale: "out of date", unread: "not read yet", good: "fine"};
  return element("p", "totals", element("strong", "", counted(groups.length, "group")), ...Object.entries(labels).flatMap(([name, label]) => {
    const count = groups.filter(group => kind(group) === name).length;
    return count ? [keyed(name, element("span", `badge ${name}`, `${count.toLocaleString("en")} ${label}`))] : [];
  }));
}

/**
 * @param {Summary} summary
 * @param {Present} present
 */
function row(summary, present) {
  const {group, level, problems = [], members, change, work} = summary, stale = present.isStale(summary);
  const shown = problems.slice(0, problemsShown), more = problems.length - shown.length;
  const contents = [members?.length ? counted(members.length, "member") : "", work].filter(Boolean).join(", ");
  return {key: group, className: `level-${level}${stale ? " stale" : ""}`, cells: [
    element("div", "", link(group, `?${new URLSearchParams({group})}`), element("p", "note", contents)),
    element("div", "", badge(summary, stale), ...present.note(summary)),
    element("div", "",
      ...problemList(more ? [...shown, {level: "idle", text: `and ${more} more`}] : shown),
      ...change ? [lastChange(change, present.now)] : []),
  ]};
}

/**
 * @param {number} page
 * @param {number} count
 */
function pager(page, count) {
  if (count <= pageLength) return [];
  /**
   * @param {string} text
   * @param {number} to
   */
  const button = (text, to) => withAttributes(element("button", "", text),
    {"data-page": String(to), ...to < 1 || (to - 1) * pageLength >= count ? {disabled: ""} : {}});
  const range = `${(page - 1) * pageLength + 1} to ${Math.min(page * pageLength, count)} of ${count.toLocaleString("en")}`;
  return [element("nav", "pager", button("Previous", page - 1), element("span", "note", range), button("Next", page + 1))];
}

/**
 * @param {Summary[]} groups with problems first
 * @param {URLSearchParams} address
 * @param {Present} present
 */
export function overview(groups, address, present) {
  if (!groups.length) return [element("p", "note", "No groups.")];
  const words = (address.get("filter") ?? "").toLowerCase().split(/\s+/);
  const found = groups.filter(group => matches(group, words));
  const page = Math.max(Math.min(Math.trunc(Number(address.get("page"))) || 1, Math.ceil(found.length / pageLength)), 1);
  const rows = found.slice((page - 1) * pageLength, page * pageLength).map(group => row(group, present));
  return [
    totals(groups, present),
    element("section", "overview", rows.length ? table(["Group", "Role", "Problems, and the last change"], rows) : element("p", "note", "No group matches the filter.")),
    ...pager(page, found.length),
  ];
}
