import { milliseconds } from '../../contract/duration.ts';
import { repoIdentity } from '../../contract/repo.ts';
import { shorten } from '../../contract/text.ts';
import { addUp, mergeGroups, totalsOfRun, type Usage, type UsageOptions } from '../../contract/usage.ts';
import { readLedger, type LedgerDependencies, type LedgerEntry } from './ledger.ts';

/** These limit the size of the workflow's result. */
const MAX_GROUPS = 500;
const MAX_WARNINGS = 20;

/** Adds up this host's runs. */
export async function reportUsage(
  dependencies: LedgerDependencies & { hostName: string },
  { since, by = 'repo' }: UsageOptions,
  signal: AbortSignal,
): Promise<Usage> {
  const from = since === undefined ? 0 : Math.max(0, Date.now() - milliseconds(since));
  const { entries, warnings } = await readLedger(dependencies, from, signal);
  const byKey = new Map<string | undefined, LedgerEntry[]>();
  for (const entry of entries) {
    const key = keyOf(entry, by);
    if (!byKey.get(key)?.push(entry)) byKey.set(key, [entry]);
  }
  const groups = mergeGroups([...byKey].map(([key, members]) => ({ key, ...totalsOf(members) })));
  if (groups.length > MAX_GROUPS)
    warnings.unshift(`${groups.length - MAX_GROUPS} groups of ${dependencies.hostName} are only in the total.`);
  return {
    groups: groups.slice(0, MAX_GROUPS),
    total: totalsOf(entries),
    hosts: [dependencies.hostName],
    warnings: warnings.slice(0, MAX_WARNINGS).map((warning) => shorten(warning, 500)),
  };
}

function keyOf({ repo, owner, agent, labels }: LedgerEntry, by: string): string | undefined {
  const fields = { repo: repoIdentity(repo), owner, agent };
  const named = Object.entries(labels).map(([name, value]) => [`label:${name}`, value] as const);
  const key = new Map([...Object.entries(fields), ...named]).get(by);
  return key && shorten(key, 300);
}

function totalsOf(entries: LedgerEntry[]) {
  const runs = entries.map(({ usage, startedAt, endedAt }) =>
    totalsOfRun(usage, (endedAt === undefined ? Date.now() : Date.parse(endedAt)) - Date.parse(startedAt)),
  );
  return { ...addUp(runs), launches: new Set(entries.map(({ launch }) => launch)).size };
}
