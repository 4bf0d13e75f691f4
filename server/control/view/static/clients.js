// The list of clients. The server gives running totals, and rates are worked out here.

import { request } from "./api.js";
import { byId, count, element, show } from "./page.js";

const PAGE = 50;
const WINDOW_S = 5;
const SILENT_AFTER_S = 1;

export const nameOf = (client) => `${client.role} ${client.slot}`;

export class ClientList {
  picked = null;
  /** Called with the picked client, or null. */
  onPick = () => {};
  #rows = new Map();
  #offset = 0;

  constructor() {
    byId("earlier").onclick = () => (this.#offset = Math.max(0, this.#offset - PAGE));
    byId("later").onclick = () => (this.#offset += PAGE);
    byId("release").onclick = () => this.pick(null);
  }

  pick(client) {
    this.picked = client;
    for (const [id, row] of this.#rows) row.isPicked = id === client?.id;
    byId("replica").hidden = !client;
    if (client) show("replica-title", `Replica of ${nameOf(client)}`);
    this.onPick(client);
  }

  async update() {
    const offset = this.#offset;
    const page = await request(`v1/clients?offset=${offset}&limit=${PAGE}`);
    const lastOffset = Math.floor(Math.max(0, page.total - 1) / PAGE) * PAGE;
    this.#offset = Math.min(this.#offset, lastOffset);
    if (offset > lastOffset) return;
    byId("nobody").hidden = page.total > 0;
    byId("pager").hidden = page.total <= PAGE;
    byId("earlier").disabled = offset === 0;
    byId("later").disabled = offset === lastOffset;
    show("page", `${offset + 1}–${offset + page.clients.length} of ${count(page.total)}`);

    const listed = new Set(page.clients.map((client) => client.id));
    for (const [id, row] of this.#rows) {
      if (listed.has(id)) continue;
      row.line.remove();
      this.#rows.delete(id);
    }
    page.clients.forEach((client, place) => {
      (this.#rows.get(client.id) ?? this.#addRow(client, place)).update(client, page.time_s);
    });
  }

  #addRow(client, place) {
    const row = new Row(client);
    row.isPicked = client.id === this.picked?.id;
    row.line.onclick = () => this.pick(row.client);
    byId("client-rows").insertBefore(row.line, byId("client-rows").children[place] ?? null);
    this.#rows.set(client.id, row);
    return row;
  }
}

class Row {
  #past = [];

  constructor(client) {
    this.name = element("button", nameOf(client));
    [this.rtt, this.loss] = [element("td"), element("td")];
    [this.bar, this.use] = [element("progress"), element("span")];
    const budget = element("td", this.bar, this.use);
    this.line = element("tr", element("td", this.name), this.rtt, this.loss, budget);
  }

  set isPicked(isPicked) {
    this.line.classList.toggle("picked", isPicked);
    this.name.ariaPressed = isPicked;
  }

  update(client, timeS) {
    this.client = client;
    this.#past = [...this.#past.filter((old) => timeS - old.timeS < WINDOW_S), { ...client, timeS }];
    const [first] = this.#past;
    const grown = (name) => client[name] - first[name];
    const isSilent = client.silent_s > SILENT_AFTER_S;
    const loss = Math.max(0, 1 - grown("packets_received") / grown("packets_numbered"));
    const use = grown("bytes_sent") / (timeS - first.timeS) / client.byte_budget;
    this.name.className = client.netem ? "warn" : "";
    const through = client.gateway ? `, at gateway ${client.gateway}` : "";
    this.line.title = `Client ${client.id}${through}${client.netem && `, on ${client.netem}`}`;
    this.rtt.textContent = client.rtt_ms === null ? "–" : `${count(client.rtt_ms)} ms`;
    this.loss.textContent = isSilent ? "silent" : percent(loss);
    this.loss.className = isSilent ? "bad" : loss > 0.02 ? "warn" : "";
    this.bar.value = Number.isFinite(use) ? use : 0;
    this.use.textContent = percent(use);
    this.use.className = use > 1 ? "warn" : "";
  }
}

const percent = (share) => (Number.isFinite(share) ? `${Math.round(100 * share)}%` : "–");
