import { join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { legacyHookDecode } from '@exodus/bytes/encoding-lite.js';
import { messageOf } from '../../contract/failure.ts';
import { LIMITS } from '../../contract/fields.ts';
import { mask } from '../../contract/mask.ts';
import { resultOutputsOf } from '../../contract/request.ts';
import type { RunContext } from '../context/run-context.ts';

type OutputContext = Pick<RunContext, 'state' | 'report' | 'machine' | 'workspace'>;

/**
 * Adds the request's output files to the result, with secrets masked. A file is read whole, or becomes a warning. Returns
 * why each required one could not be read.
 */
export async function readOutputs(run: OutputContext, secrets: string[]): Promise<Map<string, string>> {
  const { request } = run.state;
  const paths = resultOutputsOf(request);
  const [outputs, unreadable] = [new Map<string, string>(), new Map<string, string>()];
  let remainingBytes = LIMITS.allOutputBytes;
  for (const path of paths) {
    try {
      const content = await readWorkspaceFile(run, path, Math.min(remainingBytes, LIMITS.outputBytes));
      remainingBytes -= content.length;
      outputs.set(path, mask(legacyHookDecode(content, 'utf-8'), secrets));
    } catch (error) {
      if (Object.hasOwn(request.outputSchemas ?? {}, path)) unreadable.set(path, messageOf(error));
      else run.report.warn(`The output ${path} was not read: ${messageOf(error)}.`);
    }
  }
  if (paths.length > 0) run.report.add({ outputs: Object.fromEntries(outputs) });
  return unreadable;
}

export async function readWorkspaceFile({ machine, workspace }: OutputContext, path: string, maxBytes: number) {
  const real = await machine.realPath(join(workspace, path));
  if (real === undefined) throw new Error('there is no such file');
  const root = (await machine.kindOf(workspace)) === 'folder' ? await machine.realPath(workspace) : undefined;
  if (root === undefined || !real.startsWith(`${root}/`)) throw new Error('it leads out of the workspace');
  if ((await machine.kindOf(real)) !== 'file') throw new Error('it is not a regular file');
  const content = await buffer((await machine.download(real, { maxBytes: maxBytes + 1 })).bytes);
  if (content.length > maxBytes) {
    throw new Error(`it is over the limit of ${LIMITS.outputBytes} bytes for one, or ${LIMITS.allOutputBytes} for all`);
  }
  return content;
}
