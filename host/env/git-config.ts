import type { Environment } from '../../system/home.ts';

export type ConfigEntry = [key: string, value: string];

const ENTRY_VARIABLE = /^GIT_CONFIG_(?:COUNT|KEY_\d+|VALUE_\d+)$/;

/** An empty helper drops all that came before it, the host's among them. */
export const NO_HELPER: ConfigEntry = ['credential.helper', ''];

/** The broker can tell one repository from another only with the path. */
export const MANAGED_BLOCK: ConfigEntry[] = [
  NO_HELPER,
  ['credential.helper', '!"$SLIPWAY_AGENTCTL" git-credential'],
  ['credential.useHttpPath', 'true'],
];

/** Adds entries of git's configuration to an environment, after any that it has. */
export function withGitConfig(env: Environment, entries: ConfigEntry[]): Environment {
  const before = entriesOf(env);
  if (!before)
    throw new Error('GIT_CONFIG_COUNT does not count the GIT_CONFIG_KEY_n and GIT_CONFIG_VALUE_n that are set.');
  return replaceEntries(env, [...before, ...entries]);
}

/** Takes out what another launch put there, as when a worker is started from inside one. */
export function withoutManagedBlock(env: Environment): Environment {
  const entries = entriesOf(env) ?? [];
  const is = (at: number, key: RegExp, value: RegExp) =>
    key.test(entries[at]?.[0] ?? '') && value.test(entries[at]?.[1] ?? '');
  const helper = /^credential\.(?:.*\.)?helper$/i;
  const isManaged = (at: number) => is(at, helper, /^!(?:.*\W)?(?:agentctl|SLIPWAY_AGENTCTL)\W*\sgit-credential$/);
  const kept = entries.filter(
    (_, at) =>
      !isManaged(at) &&
      !(isManaged(at + 1) && is(at, helper, /^$/)) &&
      !(isManaged(at - 1) && is(at, /^credential\.(?:.*\.)?useHttpPath$/i, /^true$/)),
  );
  return kept.length === entries.length ? env : replaceEntries(env, kept);
}

/** Undefined where git would refuse them. */
function entriesOf(env: Environment): ConfigEntry[] | undefined {
  if (!/^\d{0,4}$/.test(env.GIT_CONFIG_COUNT ?? '')) return undefined;
  const entries = Array.from({ length: Number(env.GIT_CONFIG_COUNT ?? 0) }, (_, at) => [
    env[`GIT_CONFIG_KEY_${at}`],
    env[`GIT_CONFIG_VALUE_${at}`],
  ]);
  return entries.flat().includes(undefined) ? undefined : (entries as ConfigEntry[]);
}

function replaceEntries(env: Environment, entries: ConfigEntry[]): Environment {
  const replaced = Object.fromEntries(Object.entries(env).filter(([name]) => !ENTRY_VARIABLE.test(name)));
  for (const [at, [key, value]] of entries.entries()) {
    Object.assign(replaced, {
      [`GIT_CONFIG_KEY_${at}`]: key,
      [`GIT_CONFIG_VALUE_${at}`]: value,
      GIT_CONFIG_COUNT: String(at + 1),
    });
  }
  return replaced;
}
