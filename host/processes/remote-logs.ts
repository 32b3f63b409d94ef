import { createWriteStream } from 'node:fs';
import { basename, join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { setTimeout as sleep } from 'node:timers/promises';
import { ifPresent, readText, writeDurably } from '../../system/files.ts';
import type { Home } from '../../system/home.ts';
import type { Machine } from '../../system/machine.ts';
import { MachineGoneError } from '../machines/link.ts';
import { retryIdempotent } from '../machines/remote-machine.ts';
import { logSize } from '../records/log.ts';

export type RemoteLogs = ReturnType<typeof createRemoteLogs>;

/** The log of the agentctl in `folder` on a remote machine. */
export interface RemoteLog {
  launchId: string;
  machine: Machine;
  folder: string;
}

const RETRY_PAUSE_MS = 500;

export function remoteLogFile(folder: string): string {
  return join(folder, 'log.jsonl');
}

/** Appends the logs of remote agentctls to their launches' logs on the worker's host, each byte exactly once. */
export function createRemoteLogs(home: Home) {
  const followers = new Map<string, { launchId: string; stop: AbortController; done: Promise<void> }>();

  /**
   * Copies what is new. With a signal, it waits until something is. Only one of a launch's agentctls logs at a time, so
   * the bytes copied so far are the size of the host's log, less its size when this agentctl's log began.
   */
  async function copy({ launchId, machine, folder }: RemoteLog, signal?: AbortSignal): Promise<void> {
    const offsetFile = join(home.launch(launchId), 'log-starts', basename(folder));
    const size = await logSize(home, launchId);
    const offset = await readText(offsetFile);
    if (offset === undefined) await writeDurably(offsetFile, String(size));
    const range = { start: size - Number(offset ?? size), waitForGrowth: signal !== undefined, signal };
    const { bytes } = await machine.download(remoteLogFile(folder), range);
    const file = createWriteStream(home.log(launchId), { flags: 'a', mode: 0o600 });
    // The next copy starts from the file's size, so all writes must have ended by then.
    await pipeline(bytes, file).finally(() => file.closed || new Promise<void>((resolve) => file.on('close', resolve)));
  }

  async function stopFollowing(folder: string): Promise<void> {
    const follower = followers.get(folder);
    follower?.stop.abort();
    await follower?.done;
    followers.delete(folder);
  }

  return {
    follow(source: RemoteLog): void {
      if (followers.has(source.folder)) return;
      const stop = new AbortController();
      const { signal } = stop;
      const follow = async () => {
        // Errors are only retried here. A lasting one is reported by `finish`, or by the step that waits for the
        // process.
        while (!signal.aborted) await copy(source, signal).catch(() => sleep(RETRY_PAUSE_MS, undefined, { signal }));
      };
      followers.set(source.folder, { launchId: source.launchId, stop, done: follow().catch(() => undefined) });
    },
    /** Copies the rest of a log that nothing writes to any more, and removes the remote file. */
    async finish(source: RemoteLog): Promise<void> {
      await stopFollowing(source.folder);
      try {
        await retryIdempotent(() => ifPresent(copy(source)));
        await source.machine.remove(remoteLogFile(source.folder));
      } catch (error) {
        if (!(error instanceof MachineGoneError)) throw error;
      }
    },
    /** Stops following the logs of one launch, or of all launches. */
    async stopFollowing(launchId?: string): Promise<void> {
      const matching = [...followers].filter(
        ([, follower]) => launchId === undefined || follower.launchId === launchId,
      );
      await Promise.all(matching.map(([folder]) => stopFollowing(folder)));
    },
  };
}
