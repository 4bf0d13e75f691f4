// The table of gateways. It is hidden while the server has none.

import { byId, count, element, show } from "./page.js";

const BUSY_SHARE = 0.85;
const LATE_PERIODS = 3;

export function showGateways(gateways, periodMs) {
  byId("gateways").hidden = !gateways.length;
  const up = gateways.filter((gateway) => gateway.state === "up").length;
  show("gateways-up", `${up} of ${gateways.length} up`);
  const rows = byId("gateway-rows");
  while (rows.children.length > gateways.length) rows.lastChild.remove();
  gateways.forEach((gateway, place) => {
    const cells = cellsOf(gateway, periodMs);
    if (!rows.children[place]) rows.append(element("tr", ...cells.map(() => element("td"))));
    const row = rows.children[place];
    row.title = describe(gateway);
    cells.forEach(([text, tone], column) => {
      // Unchanged text is left alone, so that an address can be selected and copied.
      if (row.children[column].textContent !== text) row.children[column].textContent = text;
      row.children[column].className = tone;
    });
  });
}

/** Return the text and the class of each cell. */
function cellsOf(gateway, periodMs) {
  const isSilent = gateway.state === "silent";
  const isBusy = gateway.overload_level > 0 || gateway.cpu_ms > BUSY_SHARE * periodMs;
  const isLate = gateway.lag_ms > LATE_PERIODS * periodMs;
  const tone = isSilent ? "bad" : "warn";
  return [
    [gateway.address, gateway.state === "up" ? "" : tone],
    [count(gateway.clients), gateway.clients >= gateway.max_clients ? "warn" : ""],
    [isSilent ? "–" : inMs(gateway.cpu_ms, 1), isBusy && !isSilent ? "warn" : ""],
    gateway.state === "up" ? [inMs(gateway.lag_ms, 0), isLate ? "warn" : ""] : [gateway.state, tone],
  ];
}

function describe(gateway) {
  const slots = `${count(gateway.clients)} of ${count(gateway.max_clients)} slots`;
  const trouble = `overload level ${gateway.overload_level}, ${count(gateway.resyncs)} resyncs`;
  return `${gateway.address} is ${gateway.state}: ${slots}, ${trouble}`;
}

const inMs = (ms, digits) => (Number.isFinite(ms) ? `${ms.toFixed(digits)} ms` : "–");
