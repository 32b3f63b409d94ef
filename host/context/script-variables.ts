import { buffer } from 'node:stream/consumers';
import { legacyHookDecode } from '@exodus/bytes/encoding-lite.js';
import { isUntrusted } from '../../contract/request.ts';
import type { Environment } from '../../system/home.ts';
import type { Machine } from '../../system/machine.ts';
import { filterEnvironment } from '../env/filter.ts';
import { isReservedVariable, MAX_VARIABLES_BYTES, parseVariables } from '../env/variables-file.ts';
import type { RunContext } from './run-context.ts';

export type VariablesContext = Pick<RunContext, 'state' | 'machine' | 'agentVariables'>;

/**
 * The variables that the warm and setup scripts have set. They stay in their files, on the workspace's machine, so that
 * no record holds them. Any process of the launch can write those files, so each read applies the rules again.
 */
export async function readScriptVariables(run: VariablesContext): Promise<Environment> {
  const { warmed, variablesFile } = run.state.record.workspace ?? {};
  let variables: Environment = {};
  for (const path of [warmed?.variablesFile, variablesFile].filter((file) => file !== undefined)) {
    const text = await readVariablesFile(run.machine, path);
    try {
      variables = { ...variables, ...parseVariables(text ?? '') };
    } catch {
      // The file was valid when its script ended. Whoever has damaged it since must still be able to open a terminal.
    }
  }
  return filterEnvironment(variables, (name) => !isReserved(run, name));
}

export function isReserved({ state, agentVariables }: VariablesContext, name: string): boolean {
  return isReservedVariable(name, isUntrusted(state.request), agentVariables);
}

/** Empty unless it is a regular file, and undefined if it is over the limit. */
export async function readVariablesFile(machine: Machine, path: string): Promise<string | undefined> {
  if ((await machine.kindOf(path)) !== 'file') return '';
  const content = await buffer((await machine.download(path, { maxBytes: MAX_VARIABLES_BYTES + 1 })).bytes);
  return content.length > MAX_VARIABLES_BYTES ? undefined : legacyHookDecode(content, 'utf-8');
}
