// The teams' colours, and their key. A game can bring in a team at any time.

import { MONSTERS_TEAM, PLAYER, PLAYERS_TEAM } from "./frame.js";
import { PLAYER_COLOUR } from "./layers.js";
import { byId, showLegend } from "./page.js";
import { Palette } from "./palette.js";

/** Teams 1 to 4 always have these. */
const FIRST_COLOURS = ["#ff4d5e", "#38b6ff", "#c9973f", "#8a5cf5"];

export class Teams {
  #palette = new Palette([], [PLAYER_COLOUR, ...FIRST_COLOURS]);
  #colours = new Map();

  constructor() {
    this.#showKey();
  }

  /** Give a colour to each team that these dots bring in. */
  note(dots) {
    const known = this.#colours.size;
    for (const { kind, team } of dots) {
      const isPlain = team === PLAYERS_TEAM || (team === MONSTERS_TEAM && kind !== PLAYER);
      if (!isPlain && !this.#colours.has(team)) {
        this.#colours.set(team, FIRST_COLOURS[team - 1] ?? this.#palette.next());
      }
    }
    if (this.#colours.size > known) this.#showKey();
  }

  colourOf(team) {
    return this.#colours.get(team) ?? PLAYER_COLOUR;
  }

  #showKey() {
    const teams = [...this.#colours.keys()].sort((a, b) => a - b);
    showLegend("teams", teams.map((team) => [this.colourOf(team), `team ${team}`]), "dot");
    byId("teams").hidden = !teams.length;
  }
}
