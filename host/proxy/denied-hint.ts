import { commandLine } from '../../contract/command-line.ts';
import type { Failure } from '../../contract/result.ts';
import { firstFew, shellWord } from '../../contract/text.ts';
import type { Denial } from '../../proxy/ledger.ts';

export interface Refusals {
  launchId: string;
  denials: Denial[];
  /** The launch's lists. A flag replaces its list, so the hint repeats what the list has. */
  lists: Record<'allow' | 'setup', string[]>;
}

/** The failures that a refused connection can cause, with the list that is open at that point. */
const LISTS: [RegExp, 'allow' | 'setup'][] = [
  [/^(?:CLONE|AUTH|CHECKOUT|SUBMODULE|LFS|SETUP|VERIFY)_(?:FAILED|TIMEOUT)$/, 'setup'],
  [/^(?:AGENT|CLEANUP)_(?:FAILED|TIMEOUT)$/, 'allow'],
];
const MAX_NAMED = 5;
const MAX_REPEATED = 10;

/** Names the refused hosts in a failure's hint. A program itself often says only that a tunnel failed. */
export function withDeniedHosts(failure: Failure, refusals: Refusals | undefined): Failure {
  const [, list] = LISTS.find(([codes]) => codes.test(failure.code)) ?? [];
  if (list === undefined || !refusals?.denials.length) return failure;
  const { launchId, denials, lists } = refusals;
  const isRepeated = lists[list].length <= MAX_REPEATED;
  const entries = [...(isRepeated ? lists[list] : []), ...denials.slice(0, MAX_NAMED).flatMap(({ needs }) => needs)];
  const flags = [...new Set(entries)].map((entry) => `--${list}-host ${shellWord(entry)}`).join(' ');
  // Verify and cleanup have no flags for hosts, so only a resume can change their lists.
  const command = /^(?:VERIFY|CLEANUP)/.test(failure.code)
    ? commandLine('resume', launchId, `${flags} -- true`)
    : flags;
  const hosts = denials.map(({ host }) => host);
  const hint = [
    `The network is closed to ${firstFew(hosts, MAX_NAMED)}.`,
    `If you trust that, open it with \`${command}\`${isRepeated ? '' : ', beside the hosts that the list has now'}.`,
    failure.code.startsWith('SETUP') ? '--allow-host keeps a host open for the agent too.' : [],
    failure.hint ?? [],
  ];
  return { ...failure, hint: hint.flat().join(' ') };
}
