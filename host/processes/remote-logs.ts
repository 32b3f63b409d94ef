import { createWriteStream } from 'node:fs';
import { basename, join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { setTimeout as sleep } from 'node:timers/promises';
import { ifPresent, readText, writeDurably } from '../../system/files.ts';
import type { Home } from '../../system/home.ts';
import { logSize } from '../records/log.ts';
import type { Place } from '../machines/location.ts';
import { Gone } from '../machines/link.ts';
import { repeated } from '../machines/remote-machine.ts';

export type RemoteLogs = ReturnType<typeof createRemoteLogs>;

const PAUSE_MS = 500;

/** Where a remote agentctl logs to. It goes on doing so while no worker listens. */
export function remoteLog(folder: string): string {
  return join(folder, 'log.jsonl');
}

/** Copies what remote agentctls log into their launches' logs on the host, each byte once. */
export function createRemoteLogs(home: Home) {
  const followers = new Map<string, { id: string; stop: AbortController; done: Promise<void> }>();

  /** A launch's agentctls take turns, so the host's log says how far this one has come, given where it began. */
  async function copy({ id, machine }: Place, folder: string, signal?: AbortSignal): Promise<void> {
    const mark = join(home.launch(id), 'log-starts', basename(folder));
    const size = await logSize({ home }, id);
    const began = await readText(mark);
    if (began === undefined) await writeDurably(mark, String(size));
    const start = size - Number(began ?? size);
    const { bytes } = await machine.download(remoteLog(folder), { start, waitForGrowth: signal !== undefined, signal });
    const file = createWriteStream(home.log(id), { flags: 'a', mode: 0o600 });
    // The next copy goes by the file's size, so no write may be under way then.
    await pipeline(bytes, file).finally(() => file.closed || new Promise<void>((resolve) => file.on('close', resolve)));
  }

  async function leave(folder: string): Promise<void> {
    const follower = followers.get(folder);
    follower?.stop.abort();
    await follower?.done;
    followers.delete(folder);
  }

  return {
    follow(place: Place, folder: string): void {
      if (!place.link || followers.has(folder)) return;
      const stop = new AbortController();
      const { signal } = stop;
      const follow = async () => {
        // What goes wrong here is met again by `finish`, or by the step that waits.
        while (!signal.aborted) await copy(place, folder, signal).catch(() => sleep(PAUSE_MS, undefined, { signal }));
      };
      followers.set(folder, { id: place.id, stop, done: follow().catch(() => undefined) });
    },
    /** Copies the rest, once nothing writes to it any more. */
    async finish(place: Place, folder: string): Promise<void> {
      await leave(folder);
      if (!place.link) return;
      try {
        await repeated(() => ifPresent(copy(place, folder)));
        await place.machine.remove(remoteLog(folder));
      } catch (error) {
        if (!(error instanceof Gone)) throw error;
      }
    },
    /** Those of one launch, or else all. */
    leaveAll: (id?: string) =>
      Promise.all(
        [...followers].flatMap(([folder, follower]) => (follower.id === (id ?? follower.id) ? [leave(folder)] : [])),
      ),
  };
}
