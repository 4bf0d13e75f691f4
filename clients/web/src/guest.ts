import { ClientError, messageOf } from "./common/errors.js";
import { bytesOf } from "./transport/token.js";

interface Answer {
  token?: unknown;
  key?: unknown;
  error?: unknown;
}

/**
 * Returns a token function for a server that runs with `--web-guests`.
 *
 * The server gives each guest a key, which gets the same client id again. The function keeps it in
 * memory, and also in `storage`, such as `localStorage`, so that it outlives a reload.
 */
export function guestToken(
  url = "/guest",
  storage?: { getItem(name: string): string | null; setItem(name: string, value: string): void },
): () => Promise<Uint8Array> {
  const storedAs = `hordegrid-guest ${url}`;
  let key = storage?.getItem(storedAs) ?? undefined;
  return async () => {
    const answer = await post(url, { key });
    if (typeof answer.key === "string") storage?.setItem(storedAs, (key = answer.key));
    return bytesOf(answer.token);
  };
}

async function post(url: string, body: object): Promise<Answer> {
  const headers = { "Content-Type": "application/json" };
  const response = await fetch(url, { method: "POST", headers, body: JSON.stringify(body) }).catch(
    (cause: unknown) => {
      throw new ClientError(`${url} could not be reached: ${messageOf(cause)}`, { cause });
    },
  );
  const answer = (await response.json().catch(() => null)) as Answer | null;
  if (response.ok && answer?.token) return answer;
  const { status } = response;
  const cause = typeof answer?.error === "string" ? answer.error : `it answered ${status}`;
  throw new ClientError(`${url} gave no guest token: ${cause}`, {
    isFinal: status < 500 && status !== 429,
  });
}
