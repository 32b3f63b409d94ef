import type { Environment } from '../../system/home.ts';

export type ConfigEntry = [key: string, value: string];

const ENTRY_VARIABLE = /^GIT_CONFIG_(?:COUNT|KEY_\d+|VALUE_\d+)$/;

/** An empty value resets git's list of credential helpers, including those in the host's configuration. */
export const NO_HELPER: ConfigEntry = ['credential.helper', ''];

/** Makes agentctl the only credential helper. The broker needs `useHttpPath` to tell repositories apart. */
export const MANAGED_BLOCK: ConfigEntry[] = [
  NO_HELPER,
  ['credential.helper', '!"$SLIPWAY_AGENTCTL" git-credential'],
  ['credential.useHttpPath', 'true'],
];

/** Appends git configuration entries to an environment's GIT_CONFIG_KEY_n and GIT_CONFIG_VALUE_n variables. */
export function withGitConfig(env: Environment, entries: ConfigEntry[]): Environment {
  const existing = entriesOf(env);
  if (!existing)
    throw new Error('GIT_CONFIG_COUNT does not match the GIT_CONFIG_KEY_n and GIT_CONFIG_VALUE_n that are set.');
  return replaceEntries(env, [...existing, ...entries]);
}

/** Removes the `MANAGED_BLOCK` that another launch added, which a worker inherits if it is started inside a launch. */
export function withoutManagedBlock(env: Environment): Environment {
  const entries = entriesOf(env) ?? [];
  const matches = (index: number, key: RegExp, value: RegExp) =>
    key.test(entries[index]?.[0] ?? '') && value.test(entries[index]?.[1] ?? '');
  const helper = /^credential\.(?:.*\.)?helper$/i;
  const isManaged = (index: number) =>
    matches(index, helper, /^!(?:.*\W)?(?:agentctl|SLIPWAY_AGENTCTL)\W*\sgit-credential$/);
  const kept = entries.filter(
    (_, index) =>
      !isManaged(index) &&
      !(isManaged(index + 1) && matches(index, helper, /^$/)) &&
      !(isManaged(index - 1) && matches(index, /^credential\.(?:.*\.)?useHttpPath$/i, /^true$/)),
  );
  return kept.length === entries.length ? env : replaceEntries(env, kept);
}

/** The git configuration entries in an environment. Undefined if git would reject them as malformed. */
function entriesOf(env: Environment): ConfigEntry[] | undefined {
  if (!/^\d{0,4}$/.test(env.GIT_CONFIG_COUNT ?? '')) return undefined;
  const entries = Array.from({ length: Number(env.GIT_CONFIG_COUNT ?? 0) }, (_, index) => [
    env[`GIT_CONFIG_KEY_${index}`],
    env[`GIT_CONFIG_VALUE_${index}`],
  ]);
  return entries.flat().includes(undefined) ? undefined : (entries as ConfigEntry[]);
}

function replaceEntries(env: Environment, entries: ConfigEntry[]): Environment {
  const replaced = Object.fromEntries(Object.entries(env).filter(([name]) => !ENTRY_VARIABLE.test(name)));
  for (const [index, [key, value]] of entries.entries()) {
    Object.assign(replaced, {
      [`GIT_CONFIG_KEY_${index}`]: key,
      [`GIT_CONFIG_VALUE_${index}`]: value,
      GIT_CONFIG_COUNT: String(index + 1),
    });
  }
  return replaced;
}
