import { appendFileSync, mkdtempSync, rmSync, statSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { pathToFileURL } from 'node:url';
import { execa } from 'execa';
import { filesIn } from '../test/support/files.ts';
import { freePort } from '../test/support/ports.ts';
import { until } from '../test/support/wait.ts';
import { createContext } from './context.ts';
import { atMost, formatSamples, median, timed, type Figure } from './measure.ts';
import { generateRepository } from './repository.ts';

const INTERVAL_MS = 3000;
const SAMPLES = 9;

/** Compares a checkpoint with `git status` in the same workspace, and measures what it uploads. It has its own worker. */
export async function checkpoint(): Promise<Figure[]> {
  const [storage, port] = [mkdtempSync(join(tmpdir(), 'slipway-bench-')), await freePort()];
  const { root, slipway, close } = await createContext(undefined, {
    storage: { url: pathToFileURL(storage).href },
    timing: { checkpoint: `${INTERVAL_MS}ms` },
    monitor: { port },
  });
  const metric = async (name: string) => {
    const lines = (await (await fetch(`http://127.0.0.1:${port}/metrics`)).text()).split('\n');
    return Number(lines.find((line) => line.startsWith(`slipway_${name} `))?.split(' ')[1] ?? 0);
  };
  const savedSeconds = () => metric('checkpoint_seconds_sum{result="saved"}');
  try {
    const repo = join(root, 'wide.git');
    generateRepository(repo, 20_000, 1);
    const launch = await slipway.launch({ repo, agent: { command: ['sleep', '600'] } });
    const { workspace = '' } = await launch.status();
    const uploadedAt = () =>
      statSync(join(root, 'home/launches', launch.id, 'uploaded.json'), { throwIfNoEntry: false })?.mtimeMs;
    const samples = { status: [] as number[], checkpoint: [] as number[], kilobytes: [] as number[] };
    // The first round is a warm-up.
    for (let round = 0; round <= SAMPLES; round++) {
      const [seconds, objects] = [await savedSeconds(), filesIn(storage)];
      appendFileSync(join(workspace, 'src/0/0.ts'), `export const round${round} = true;\n`);
      // Asking for metrics takes processor time from the checkpoint, so a file is watched until that has ended.
      const modifiedAt = uploadedAt();
      await until(() => uploadedAt() !== modifiedAt);
      await until(async () => (await savedSeconds()) > seconds && (await metric('storage_pending_launches')) === 0);
      const written = Object.entries(filesIn(storage)).filter(
        ([path]) => !(path in objects) || path.endsWith('manifest'),
      );
      const ms = 1000 * ((await savedSeconds()) - seconds);
      await sleep(INTERVAL_MS / 10);
      const statusMs = await timed(() => execa`git -C ${workspace} status`);
      if (round === 0) continue;
      samples.checkpoint.push(ms);
      samples.status.push(statusMs);
      samples.kilobytes.push(written.reduce((sum, [, size]) => sum + size, 0) / 1000);
    }
    await launch.stop();
    return [
      { name: '`git status`, 20,000 files', value: formatSamples(samples.status) },
      { name: 'A checkpoint, one file changed', value: formatSamples(samples.checkpoint) },
      atMost('Checkpoint ÷ `git status`', median(samples.checkpoint) / median(samples.status), 2, '×'),
      atMost('Its upload, with the manifest (largest)', Math.max(...samples.kilobytes), 100, 'kB'),
    ];
  } finally {
    await close();
    rmSync(storage, { recursive: true });
  }
}
