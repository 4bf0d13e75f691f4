// The local player: what the server says of it, and the inputs that go back.

import type { Changes } from "hordegrid-client";
import type { Intent } from "./controls";
import { type Role, ROLES, type Rules } from "./rules";
import type { AttackName, GameClient, GameFrame } from "./schema";

/** An input carries one attack, so two attacks are sent at least this far apart. */
const ATTACK_GAP_S = 0.1;

export class Player {
  // These keep their last values while the player is dead, and its entity is not in the replica.
  role: Role | undefined;
  team = 0;
  health = 0;
  energy = 0;
  gold = 0;
  isDead = false;
  isHidden = false;

  facing = 0;
  isBlocking = false;
  /** The attack that was sent on this frame. */
  justUsed: AttackName | undefined;
  private readonly usedAtS = new Map<AttackName, number>();

  constructor(private readonly client: GameClient) {
    // A hidden tab gets no frames, so its player would walk on for ever.
    document.addEventListener("visibilitychange", () => {
      client.move(0, 0);
      client.setButton("special", false);
    });
  }

  observe({ columns, ownRow }: GameFrame, changes: Changes): void {
    const event = changes.event[changes.id.lastIndexOf(this.client.playerId ?? -1)];
    if (event === "died" || event === "despawned")
      [this.isDead, this.isHidden, this.health] = [true, false, 0];
    if (ownRow < 0) return;
    this.isDead = false;
    this.role = ROLES[columns.role[ownRow]];
    this.team = columns.team[ownRow];
    this.health = columns.health[ownRow];
    this.energy = columns.energy[ownRow];
    this.gold = columns.gold[ownRow];
    this.isHidden = columns.isHidden[ownRow] === 1;
  }

  act({ move, aim, actions }: Intent, frame: GameFrame, rules: Rules, nowS: number): void {
    const { client, role } = this;
    client.move(...move);
    client.setButton("special", actions.has("special"));
    this.facing = aim;
    this.isBlocking = role === "knight" && actions.has("special");
    this.justUsed = undefined;

    const canAttack =
      client.state === "connected" && frame.ownRow >= 0 && !frame.columns.isStunned[frame.ownRow];
    if (!role || !canAttack || nowS - Math.max(...this.usedAtS.values()) < ATTACK_GAP_S) return;
    this.justUsed = rules.classes[role].attacks.findLast(
      (attack, slot) =>
        actions.has(slot ? "secondary" : "primary") && !this.cooldown(attack, rules, nowS),
    );
    if (!this.justUsed) return;
    // The server rewinds to the frame's tick, so the player hits what it saw.
    client.attack(this.justUsed, [Math.cos(aim), Math.sin(aim)], frame.tick);
    this.usedAtS.set(this.justUsed, nowS);
  }

  /** The share of an attack's cooldown that is left. The server keeps its own, and has the last word. */
  cooldown(attack: AttackName, rules: Rules, nowS: number): number {
    const sinceS = nowS - (this.usedAtS.get(attack) ?? -Infinity);
    return Math.max(1 - sinceS / rules.attacks[attack].cooldown, 0);
  }
}
