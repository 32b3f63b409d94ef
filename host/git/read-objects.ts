import { join } from 'node:path';
import type { Machine } from '../../system/machine.ts';
import type { GitTools } from './git.ts';
import { AS_BYTES } from './paths.ts';

/** Receives an object's content as bytes in latin1 strings. It may stop reading early. */
export type ObjectVisitor = (id: string, chunks: Iterable<string> | AsyncIterable<string>) => Promise<void>;

/** Objects are read this many bytes at a time. A larger one is streamed through a temporary file. */
const BATCH_BYTES = 4 * 1024 * 1024;

/** Reads each of these objects once, with little memory whatever their size. An object that is missing is skipped. */
export async function readObjects({ git, machine }: GitTools, gitDir: string, ids: string[], visit: ObjectVisitor) {
  if (ids.length === 0) return;
  const repository = git.at({ gitDir, cwd: gitDir });
  const linesOf = (items: Iterable<string>) => `${[...items].join('\n')}\n`;
  let batch: string[] = [];
  let batchBytes = 0;

  async function readBatch(): Promise<void> {
    if (batch.length === 0) return;
    const output = await repository.run(['cat-file', '--batch'], { input: linesOf(batch), ...AS_BYTES });
    let at = 0;
    for (const id of batch) {
      const start = output.indexOf('\n', at) + 1;
      const end = start + Number(output.slice(at, start).split(' ')[2]);
      await visit(id, [output.slice(start, end)]);
      at = end + 1;
    }
    [batch, batchBytes] = [[], 0];
  }

  const listing = await repository.run(['cat-file', '--batch-check'], { input: linesOf(new Set(ids)) });
  for (const [, id = '', type, size] of listing.matchAll(/^(\w+) (\w+) (\d+)$/gm)) {
    if (type === 'blob' && Number(size) > BATCH_BYTES) {
      const file = join(gitDir, await repository.run(['unpack-file', id]));
      await visit(id, readFileChunks(machine, file)).finally(() => machine.remove(file));
      continue;
    }
    batch.push(id);
    if ((batchBytes += Number(size)) > BATCH_BYTES) await readBatch();
  }
  await readBatch();
}

export async function* readFileChunks(machine: Machine, path: string): AsyncGenerator<string> {
  for await (const chunk of (await machine.download(path)).bytes)
    yield Buffer.from(chunk.buffer, chunk.byteOffset, chunk.length).toString('latin1');
}
