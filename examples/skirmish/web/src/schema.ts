import type { Schema } from "hordegrid-client";
export const schema = {
  fields: {
    kind: "int",
    health: "int",
    role: "int",
    phase: "int",
    master: "id",
    energy: "float",
    gold: "int",
  },
} as const satisfies Schema;
