// What the page and game.py have agreed on. The numbers come from the server, so they cannot drift.

import type { Point } from "hordegrid-client";
import type { AttackName, KindName } from "./schema";

export type Role = "knight" | "rogue" | "ranger";

/** By the `role` field, which is 0 for a monster. */
export const ROLES: Partial<Record<number, Role>> = { 1: "knight", 2: "rogue", 3: "ranger" };

export interface Team {
  name: "Red" | "Blue";
  colour: number;
}

/** By the `team` trait. The other teams are the monsters'. */
export const TEAMS: Partial<Record<number, Team>> = {
  1: { name: "Red", colour: 0xff5148 },
  2: { name: "Blue", colour: 0x4da2ff },
};

export interface Rules {
  classes: Record<Role, { health: number; attacks: AttackName[] }>;
  attacks: Record<AttackName, { cooldown: number; range: number | null }>;
  health: Partial<Record<KindName, number>>;
  places: Record<"red_base" | "blue_base" | "crypt", Point>;
  vanish_energy: number;
}

export interface Choice {
  role: Role;
  team: "red" | "blue";
}

/** A message from the game has one of these keys. */
export interface Message {
  rules?: Rules;
  choose?: Role[];
  kills?: number;
  announcement?: string;
}
