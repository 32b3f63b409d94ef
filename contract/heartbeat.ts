/** What an activity is doing, as its heartbeat tells it. */
export interface Heartbeat {
  waitingFor?: string;
  progress?: string;
}

const WAITING = 'Waiting for ';

/** A heartbeat is plain text, so that the Temporal UI and earlier clients can show it. */
export function formatHeartbeat({ waitingFor, progress }: Heartbeat): string {
  return [waitingFor && WAITING + waitingFor.replaceAll('\n', ' '), progress].filter(Boolean).join('\n');
}

export function parseHeartbeat(details: unknown): Heartbeat {
  const lines = typeof details === 'string' ? details.split('\n').filter(Boolean) : [];
  return {
    waitingFor: lines.find((line) => line.startsWith(WAITING))?.slice(WAITING.length),
    progress: lines.find((line) => !line.startsWith(WAITING)),
  };
}
