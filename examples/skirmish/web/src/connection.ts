// Joins the server that served this page, as a guest whose key is kept in localStorage.

import { Client, type ConnectionState, guestToken } from "hordegrid-client";
import { type GameClient, schema } from "./schema";

export async function connect(
  onState: (state: ConnectionState, reason: string | null) => void,
): Promise<GameClient> {
  const prefix = `skirmish.${await claimCharacter()}.`;
  const token = guestToken("/guest", {
    getItem: (name) => localStorage.getItem(prefix + name),
    setItem: (name, key) => {
      localStorage.setItem(prefix + name, key);
    },
  });
  let joined: GameClient | undefined = undefined;
  const client = await Client.connect({
    url: "/play",
    token,
    schema,
    onState(state, reason) {
      onState(state, reason);
      // A server that has restarted may have new rules.
      if (joined?.state === "connected") joined.send("rules");
    },
  });
  joined = client;
  client.send("rules"); // This also tells the game to wait for a choice from the menu.
  addEventListener("pagehide", () => void client.close());
  return client;
}

/**
 * Gives each open tab a character of its own: the one that it had before a reload, or else the first
 * that no other tab has. Only https and localhost have locks. Elsewhere, the newest tab takes over.
 */
async function claimCharacter(): Promise<number> {
  if (!isSecureContext) return 0;
  const previous = sessionStorage.getItem("skirmish.character");
  // The page from before a reload may take a moment to let go.
  if (previous && (await lock(Number(previous), { signal: AbortSignal.timeout(1000) }))) {
    return Number(previous);
  }
  let character = 0;
  while (!(await lock(character, { ifAvailable: true }))) character++;
  sessionStorage.setItem("skirmish.character", String(character));
  return character;
}

/** Holds the lock for as long as the page is open. */
function lock(character: number, options: LockOptions): Promise<boolean> {
  return new Promise((resolve, reject) => {
    navigator.locks
      .request(`skirmish.${character}`, options, (held) => {
        resolve(held !== null);
        return held && new Promise(() => undefined);
      })
      .catch((error: Error) => (options.signal?.aborted ? resolve(false) : reject(error)));
  });
}
