// It must compile against the packed declarations, and is never run.

import { Client, guestToken } from "hordegrid-client";

const token = guestToken("/guest", localStorage);
const typed = await Client.connect({
  url: "/play",
  token,
  schema: { attacks: ["cast"], fields: { kind: "int", mana: "float", team: "id" } },
});
typed.entities().kind satisfies Int32Array;
typed.frame().columns.mana satisfies Float32Array;
typed.entities().team satisfies Float64Array;
typed.attack("cast");
typed.setButton("any", true);
// @ts-expect-error: the schema has no such attack.
typed.attack("csat");
// @ts-expect-error: nor such a field.
typed.entities().gold satisfies unknown;

const untyped: Client = await Client.connect({ url: "/play", token });
untyped.entities().x satisfies Float64Array;
untyped.attack(String(untyped.entities().gold?.[0]));
