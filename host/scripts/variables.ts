import { join } from 'node:path';
import { LaunchFailure, messageOf } from '../../contract/failure.ts';
import { firstFew } from '../../contract/text.ts';
import type { RunContext } from '../context/run-context.ts';
import { isReserved, readVariablesFile, type VariablesContext } from '../context/script-variables.ts';
import { MAX_VARIABLES_BYTES, parseVariables } from '../env/variables-file.ts';

type SettingScript = 'warm' | 'setup';

/** A script's $SLIPWAY_ENV. Each run of a script has a new file, which is outside the workspace. */
export function variablesFileOf({ supervisor }: Pick<RunContext, 'supervisor'>, script: SettingScript): string {
  return join(supervisor.folder, `${script}.env`);
}

/** Checks what a script has written to $SLIPWAY_ENV. Returns the file's path, unless it sets nothing. */
export async function acceptVariables(
  run: VariablesContext & Pick<RunContext, 'supervisor' | 'report'>,
  script: SettingScript,
): Promise<string | undefined> {
  const path = variablesFileOf(run, script);
  const text = await readVariablesFile(run.machine, path);
  let names;
  try {
    if (text === undefined) throw new Error(`it is over the limit of ${MAX_VARIABLES_BYTES} bytes`);
    names = Object.keys(parseVariables(text));
  } catch (error) {
    throw new LaunchFailure('SETUP_FAILED', `The ${script} script's $SLIPWAY_ENV is not valid: ${messageOf(error)}.`, {
      hint: 'Write each variable as NAME=value, without `export`, or as NAME<<END with its lines up to one that is END.',
    });
  }
  const refused = names.filter((name) => isReserved(run, name));
  if (refused.length > 0)
    run.report.warn(`The ${script} script may not set these variables, so they are ignored: ${firstFew(refused)}.`);
  return names.length > 0 ? path : undefined;
}
