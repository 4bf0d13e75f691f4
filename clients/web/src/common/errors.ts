/** The client could not join, or is not connected. The message names the cause. */
export class ClientError extends Error {
  override readonly name = "ClientError";
  /** It is a refusal, so trying again will not help. A token function may throw one too. */
  readonly isFinal: boolean;

  constructor(message: string, options: { isFinal?: boolean; cause?: unknown } = {}) {
    super(message, options);
    this.isFinal = options.isFinal ?? false;
  }
}

/** The server sent something that the protocol does not allow. */
export class ProtocolError extends Error {}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message || error.name : String(error);
}
