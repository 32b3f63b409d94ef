import { setTimeout as sleep } from 'node:timers/promises';
import { messageOf } from '../../contract/failure.ts';
import { launchName } from '../../system/launch-name.ts';
import { createLimiter } from '../../system/limiter.ts';
import type { Jobs } from '../runtime/jobs.ts';
import type { Log } from '../runtime/log.ts';

/** A launch's record changes at every step. The changes of this long go into one upload. */
const BATCH_MS = 1000;
const MAX_RETRY_MS = 15_000;
const MAX_CONCURRENT_UPLOADS = 8;

interface Entry {
  /** When the oldest change was made that no upload has begun for. */
  changedAt?: number;
  /** The same for the upload in progress. */
  uploadingSince?: number;
  error?: string;
  /** Aborts to skip the pause before the next upload. */
  pause: AbortController;
  /** Called once an upload that begins later has ended, however it ends. */
  listeners: (() => void)[];
}

/** Runs `upload` for each launch that has changed, one at a time for each, and again until it succeeds. */
export function createUploadQueue(
  { jobs, log }: { jobs: Pick<Jobs, 'join' | 'abort'>; log: Log },
  upload: (id: string, signal: AbortSignal) => Promise<void>,
) {
  const entries = new Map<string, Entry>();
  const limit = createLimiter(MAX_CONCURRENT_UPLOADS);
  let runs = 0;

  async function keepUploading(id: string, entry: Entry, signal: AbortSignal): Promise<void> {
    // The first upload is not delayed, so that the storage soon knows a new launch.
    for (let pauseMs = 0; !signal.aborted;) {
      await sleep(pauseMs, undefined, { signal: AbortSignal.any([signal, entry.pause.signal]) }).catch(() => undefined);
      if (entry.changedAt === undefined) break;
      const listeners = entry.listeners.splice(0);
      Object.assign(entry, { uploadingSince: entry.changedAt, changedAt: undefined, pause: new AbortController() });
      try {
        await limit(() => upload(id, signal), signal);
        [entry.error, pauseMs] = [undefined, BATCH_MS];
      } catch (error) {
        const message = messageOf(error);
        if (entry.error !== message && error !== signal.reason)
          log('warn', `An upload will be tried again: ${message}`, { launch: id });
        [entry.error, entry.changedAt] = [message, entry.uploadingSince];
        pauseMs = Math.min(MAX_RETRY_MS, Math.max(BATCH_MS, 2 * pauseMs));
      }
      entry.uploadingSince = undefined;
      for (const listener of listeners) listener();
    }
    entries.delete(id);
    for (const listener of entry.listeners) listener();
  }

  function request(id: string): Entry {
    const known = entries.get(id);
    const entry = known ?? { pause: new AbortController(), listeners: [] };
    entry.changedAt ??= Date.now();
    if (known) return entry;
    entries.set(id, entry);
    jobs
      .join(`upload ${launchName(id)} ${runs++}`, (signal) => keepUploading(id, entry, signal))
      .catch(() => entries.delete(id));
    return entry;
  }

  return {
    request: (id: string): void => void request(id),
    /** Uploads without a pause, and resolves once that attempt has ended. */
    uploadNow: (id: string) =>
      new Promise<void>((resolve) => {
        const entry = request(id);
        entry.listeners.push(resolve);
        entry.pause.abort();
      }),
    /** Ends a launch's uploads. */
    cancel: (id: string) => jobs.abort(`upload ${launchName(id)} `, new Error('The launch is being removed.')),
    /** The launches with changes that are not uploaded yet, the oldest change first. */
    pending: () =>
      [...entries]
        .flatMap(([id, { changedAt, uploadingSince = changedAt, error }]) =>
          uploadingSince === undefined ? [] : [{ id, since: uploadingSince, error }],
        )
        .sort((one, other) => one.since - other.since),
  };
}
