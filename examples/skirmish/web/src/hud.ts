// Everything that is drawn over the world in HTML: the menu, the bars, the buttons and the notices.

import type { ConnectionState } from "hordegrid-client";
import { element, setPicture, setText } from "./dom";
import { ART, type Art } from "./draw/art";
import type { Player } from "./player";
import { type Choice, type Rules, TEAMS } from "./rules";
import type { AttackName, GameClient } from "./schema";

const ICONS: Record<AttackName | "block" | "vanish", Art> = {
  cleave: ART.sword,
  bash: ART.star,
  block: ART.shield,
  stab: ART.dagger,
  dash: ART.dash,
  vanish: ART.cloud,
  bow: ART.bow,
};
const HEADLINES: Record<ConnectionState | "refused", string> = {
  connecting: "Connecting…",
  connected: "",
  resuming: "Connection lost. Resuming…",
  rejoining: "Connection lost. Rejoining…",
  closed: "Disconnected",
  refused: "Could not join",
};

export function showState(state: keyof typeof HEADLINES, reason: string | null): void {
  element("status").dataset.state = state;
  setText("status-headline", HEADLINES[state]);
  setText("status-reason", reason ?? "");
  if (state === "closed") element("menu", HTMLDialogElement).close();
}

export function announce(text: string): void {
  setText("announcement", text);
  element("announcement").animate({ opacity: [1, 1, 1, 0] }, 4000);
}

export class Menu {
  private readonly dialog = element("menu", HTMLDialogElement);
  private readonly form = element("choice", HTMLFormElement);

  constructor(
    private readonly player: Player,
    onChoice: (choice: Choice) => void,
  ) {
    this.form.addEventListener("change", () => {
      this.showPortraits();
    });
    this.form.addEventListener("submit", () => {
      onChoice(this.choice);
    });
    element("change-class").addEventListener("click", () => {
      element("change-class").blur(); // Otherwise the space bar would press it again.
      this.open();
    });
    element("menu-back").addEventListener("click", () => {
      this.dialog.close();
    });
  }

  /** A player that has no class yet has nothing to go back to. */
  open({ isRequired = false } = {}): void {
    element("menu-back").hidden = element("menu-cost").hidden = isRequired;
    for (const value of [this.player.role, TEAMS[this.player.team]?.name.toLowerCase()]) {
      for (const input of this.form.querySelectorAll("input"))
        input.checked ||= input.value === value;
    }
    this.dialog.setAttribute("closedby", isRequired ? "none" : "closerequest");
    this.showPortraits();
    this.dialog.showModal();
  }

  private get choice(): Choice {
    return Object.fromEntries(new FormData(this.form)) as unknown as Choice;
  }

  private showPortraits(): void {
    for (const role of ["knight", "rogue", "ranger"] as const) {
      setPicture(`${role}-portrait`, ART[`${role}${this.choice.team === "red" ? "Red" : "Blue"}`]);
    }
  }
}

export function showPlayer(player: Player, rules: Rules, nowS: number): void {
  const { role } = player;
  const team = TEAMS[player.team];
  if (!role || !team) return;
  const { health, attacks } = rules.classes[role];
  document.body.dataset.role = role;
  document.body.classList.toggle("hurt", player.health < health / 3);
  setPicture("portrait", ART[`${role}${team.name}`]);
  setPicture("coin", ART.coin);
  setText("name", `${team.name} ${role}${player.isHidden ? ", hidden" : ""}`);
  setText("gold", player.gold.toLocaleString("en"));
  setText("health", `${player.health} / ${health}`);
  element("health").style.setProperty("--share", String(player.health / health));
  element("energy").style.setProperty("--share", String(player.energy / 100));
  element("death").hidden = !player.isDead;

  ["primary", "secondary"].forEach((id, slot) => {
    const attack = attacks.at(slot);
    showAbility(id, attack, attack && player.cooldown(attack, rules, nowS));
  });
  if (role === "rogue")
    showAbility("special", "vanish", Math.max(1 - player.energy / rules.vanish_energy, 0));
  else showAbility("special", role === "knight" ? "block" : undefined);
}

function showAbility(id: string, name: keyof typeof ICONS | undefined, cooldown = 0): void {
  element(id).hidden = !name;
  if (!name) return;
  element(id).style.setProperty("--cooldown", String(cooldown));
  setPicture(`${id}-icon`, ICONS[name]);
  setText(`${id}-name`, name);
}

export class NetworkPanel {
  private last = { atS: 0, bytesReceived: 0, bytesSent: 0 };

  update(client: GameClient, nowS: number): void {
    const elapsedS = nowS - this.last.atS;
    if (elapsedS < 1) return;
    const { rttMs, entities, bytesReceived, bytesSent } = client.stats;
    const rate = (bytes: number) => `${(bytes / 1000 / elapsedS).toFixed(1)} KB/s`;
    setText("round-trip", `${Math.round(rttMs)} ms`);
    setText("bytes-in", rate(bytesReceived - this.last.bytesReceived));
    setText("bytes-out", rate(bytesSent - this.last.bytesSent));
    setText("entities", entities.toLocaleString("en"));
    this.last = { atS: nowS, bytesReceived, bytesSent };
  }
}
