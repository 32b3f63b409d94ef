import type { ServerResponse } from 'node:http';

/** An authorised request about one launch, and its response. */
export interface Exchange {
  id: string;
  query: URLSearchParams;
  response: ServerResponse;
  /** Aborts when the caller disconnects. */
  signal: AbortSignal;
}
