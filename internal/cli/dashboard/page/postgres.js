// @ts-check

import {element, table} from "./elements.js";

/**
 * @typedef {{id: string, role: string, timeline?: number, lag_bytes: number | null, streaming: boolean, synchronous: boolean}} Server
 * @typedef {{measured?: string, async_max_lag?: number, servers: Server[]}} Servers
 */

/** @param {number} bytes */
function size(bytes) {
  const units = ["B", "kB", "MB", "GB", "TB"], power = Math.min(Math.floor(Math.log2(Math.max(bytes, 1)) / 10), units.length - 1);
  return `${power ? (bytes / 1024 ** power).toFixed(1) : bytes} ${units[power]}`;
}

/** @param {Servers} report */
export function serverTable({measured, async_max_lag: maxLag, servers}) {
  /** @param {Server} server */
  const lag = ({role, lag_bytes: bytes}) => bytes !== null ? size(bytes) : role === "primary" ? ""
    : measured ? element("span", "warn", "not streaming") : element("span", "note", "unknown");
  return [
    table(["Server", "Role", "Timeline", "Lag", "Synchronous"], servers.map(server => ({key: server.id, cells: [
      server.id,
      element("span", server.role === "primary" ? "good" : "", server.role),
      server.timeline ? String(server.timeline) : "",
      lag(server),
      server.role === "primary" ? "" : server.synchronous ? "yes" : "no",
    ]}))),
    ...maxLag ? [element("p", "note", `Replication is asynchronous. A standby that is up to ${size(maxLag)} behind may be promoted.`)] : [],
  ];
}
