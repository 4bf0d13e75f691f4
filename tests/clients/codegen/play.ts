// Plays awkward.toml through its generated types, and prints what it saw.

import { Client } from "hordegrid-client";
import * as game from "./game.js";
import { schema as otherSchema } from "./other.js";
import { tokens, url } from "./server.js";

async function until<T>(find: () => T | undefined): Promise<T> {
  for (const end = Date.now() + 20_000; Date.now() < end; ) {
    const found = find();
    if (found !== undefined) return found;
    await new Promise((resolve) => setTimeout(resolve, 20));
  }
  throw new Error(`this never found anything: ${String(find)}`);
}

export function mistakesDoNotCompile(client: game.GameClient): unknown[] {
  // @ts-expect-error There is no such attack.
  client.attack("new()");
  // @ts-expect-error That is an axis.
  client.setButton("default", true);
  // @ts-expect-error It holds floats.
  const floats: Int32Array = client.entities().float;
  // @ts-expect-error Only the server sees it.
  return [floats, client.entities().secret_plan];
}

const client: game.GameClient = await Client.connect({ url, token: tokens[0], schema: game.schema });
const [entities, row] = await until(() => {
  const held = client.entities();
  const found = held.kind.indexOf(game.Kind["fire imp"]);
  return found < 0 ? undefined : ([held, found] as const);
});
const source = await until(() => {
  client.attack('round "house"'); // A new monster can be hit only once it is indexed.
  return client.hits().attack.at(0);
});
client.setAxis("Default", -1);
client.setButton("_", true);
const events = await until(() => {
  const seen = client.events();
  return seen.name.length ? seen : undefined;
});
const refusal = await Client.connect({ url, token: tokens[1], schema: otherSchema }).then(
  (other) => other.close(),
  (error: Error) => error.message,
);

console.log(
  JSON.stringify({
    fields: [entities.class, entities.Kind, entities.__proto__, entities.größe, entities.float].map(
      (column) => column[row],
    ),
    knows_its_master: entities.hordegrid[row] === client.playerId,
    sees_a_player: entities.kind.includes(game.PLAYER_KIND),
    knows_the_attack: source === game.HitAttack['round "house"'],
    declared_values: [...new Set(events.value.filter((_, n) => game.isEventName(events.name[n])))],
    sees_an_undeclared_event: !events.name.every(game.isEventName),
    kinds: Object.entries(game.Kind).map(([name, number]) => client.kinds[number] === name),
    projectile: client.attacks[game.HitProjectile["new()"]],
    refusal,
  }),
);
await client.close();
