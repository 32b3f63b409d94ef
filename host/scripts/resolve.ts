import {
  findPlaceholders,
  SETUP_KEY,
  VALUE_KEYS,
  type ScriptName,
  type ValueKey,
} from '../../contract/placeholders.ts';

export type Values = Record<ValueKey, string>;

/**
 * Replaces each placeholder with a reference to a variable, so that the shell never parses a value as code. The form
 * `${V+"$V"}` expands to one word whether it is unquoted, in double quotes or in a here-document.
 */
export function resolveScript(name: ScriptName, script: string, setupLine = ''): string {
  let resolved = '';
  let from = 0;
  for (const { key, start, end } of findPlaceholders(name, script)) {
    resolved += script.slice(from, start);
    resolved += key === SETUP_KEY ? setupLine : `\${${variableOf(key)}+"$${variableOf(key)}"}`;
    from = end;
  }
  return resolved + script.slice(from);
}

/** The variables that a resolved script refers to. */
export function valueVariables(values: Values): Record<string, string> {
  return Object.fromEntries(VALUE_KEYS.map((key) => [variableOf(key), values[key]]));
}

/** The program in a script's shebang line, with its arguments. */
export function interpreterOf(script: string): string[] | undefined {
  return /^#![ \t]*(\S.*)/.exec(script)?.[1]?.trim().split(/\s+/);
}

function variableOf(key: ValueKey): string {
  return `SLIPWAY_VALUE_${key.replace('.', '_').toUpperCase()}`;
}
