import { join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { legacyHookDecode } from '@exodus/bytes/encoding-lite.js';
import { messageOf } from '../../contract/failure.ts';
import { mask } from '../../contract/mask.ts';
import { LIMITS } from '../../contract/request.ts';
import type { Run } from '../context/run-context.ts';

/** Reads the files that the request asks to have back. One that cannot be had whole is a warning, never a part. */
export async function readOutputs(run: Run, tokens: string[]): Promise<void> {
  const outputs = new Map<string, string>();
  let room = LIMITS.allOutputBytes;
  for (const path of new Set(run.request.outputs)) {
    try {
      const bytes = await readInside(run, path, Math.min(room, LIMITS.outputBytes));
      room -= bytes.length;
      outputs.set(path, mask(legacyHookDecode(bytes, 'utf-8'), [...run.host.secrets(), ...tokens]));
    } catch (error) {
      run.warn(`The output ${path} was not read: ${messageOf(error)}.`);
    }
  }
  if (run.request.outputs.length > 0) run.found({ outputs: Object.fromEntries(outputs) });
}

async function readInside({ machine, workspace }: Run, path: string, most: number): Promise<Uint8Array> {
  const real = await machine.realPath(join(workspace, path));
  if (real === undefined) throw new Error('there is no such file');
  const root = (await machine.kindOf(workspace)) === 'folder' ? await machine.realPath(workspace) : undefined;
  if (root === undefined || !real.startsWith(`${root}/`)) throw new Error('it leads out of the workspace');
  if ((await machine.kindOf(real)) !== 'file') throw new Error('it is not a regular file');
  const bytes = await buffer((await machine.download(real, { maxBytes: most + 1 })).bytes);
  if (bytes.length > most) {
    throw new Error(`it is over the limit of ${LIMITS.outputBytes} bytes for one, or ${LIMITS.allOutputBytes} for all`);
  }
  return bytes;
}
