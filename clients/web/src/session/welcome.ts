import { asInteger, asList, asTexts, check } from "../common/checks.js";
import { ProtocolError } from "../common/errors.js";
import { UNITS_PER_M } from "../common/numbers.js";
import { MAX_INPUT_BYTES, MIN_INPUT_BYTES } from "../prediction/inputs.js";
import { MAX_ATTACKS, type Dash } from "../prediction/movement.js";
import { Geometry } from "../replication/grid.js";
import { readMapLayout } from "../terrain/chunks.js";

export const PROTOCOL = 2;

const [MAX_BUTTONS, MAX_AXES] = [16, 6];

/** The world's settings, and what the client was granted. Radii are in metres. */
export type Welcome = Readonly<ReturnType<typeof readWelcome>>;

export function readWelcome(message: Record<string, unknown>) {
  const protocol = asInteger(message.protocol, "protocol");
  if (protocol !== PROTOCOL) {
    throw new ProtocolError(`the server chose protocol ${protocol}, which was not offered`);
  }
  const geometry = new Geometry(message.grid);
  checkChecksum(message.checksum, geometry.grid.checksum);
  const { client_id: clientId, player_id: playerId, messages_received: received } = message;
  check(typeof clientId === "bigint" || Number.isInteger(clientId), "client_id");
  const inputBytes = message.input_bytes ?? MIN_INPUT_BYTES;
  return {
    geometry,
    clientId: BigInt(clientId as bigint | number),
    playerId: isNil(playerId) ? null : asInteger(playerId, "player_id"),
    tick: asInteger(message.tick, "tick"),
    tickRate: asInteger(message.tick_rate, "tick_rate", 1, 1000),
    periodTicks: asInteger(message.period_ticks, "period_ticks", 1, 200),
    radius: asInteger(message.radius, "radius", 1) / UNITS_PER_M,
    maxRadius: asInteger(message.max_radius ?? message.radius, "max_radius", 1) / UNITS_PER_M,
    map: isNil(message.map) ? null : readMapLayout(message.map),
    kinds: asTexts(message.kinds, "list of kinds"),
    attacks: asTexts(message.attacks, "list of attacks"),
    projectiles: asTexts(message.projectiles, "list of projectiles"),
    buttons: asTexts(message.buttons, "list of buttons", MAX_BUTTONS),
    axes: asTexts(message.axes, "list of axes", MAX_AXES),
    events: asTexts(message.events, "list of events"),
    dashes: readDashes(message.dashes),
    inputBytes: asInteger(inputBytes, "input_bytes", MIN_INPUT_BYTES, MAX_INPUT_BYTES),
    /** Null unless the world confirms messages, which it does only through a gateway. */
    messagesReceived: isNil(received) ? null : asInteger(received, "messages_received"),
  };
}

export function readDashes(message: unknown): Dash[] {
  return asList(message ?? [], "list of dashes", MAX_ATTACKS).map((item) => {
    const numbers = asList(item, "dash");
    const [distance, steps, cooldownSteps] = [0, 1, 2].map((at) => asInteger(numbers[at], "dash"));
    return { distance, steps, cooldownSteps };
  });
}

export function checkChecksum(message: unknown, own: number): void {
  const servers = asInteger(message, "checksum");
  if (servers !== own) {
    throw new ProtocolError(
      `the grids differ: the server's checksum is ${servers} and the client's is ${own}`,
    );
  }
}

function isNil(value: unknown): boolean {
  return value === null || value === undefined;
}
