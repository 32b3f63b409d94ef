import type { Failure } from '../../contract/result.ts';
import { firstFew, shellWord } from '../../contract/text.ts';
import type { Denial } from '../../proxy/ledger.ts';

/** The failures that a refused connection can cause, with the flag that opens a host at that point. */
const FLAGS: [RegExp, string][] = [
  [/^(?:CLONE|AUTH|CHECKOUT|SUBMODULE|LFS|SETUP|VERIFY)_(?:FAILED|TIMEOUT)$/, '--setup-host'],
  [/^(?:AGENT|CLEANUP)_(?:FAILED|TIMEOUT)$/, '--allow-host'],
];
const MAX_NAMED = 5;

/** Names the refused hosts in a failure's hint. A program itself often says only that a tunnel failed. */
export function withDeniedHosts(failure: Failure, denials: Denial[] = []): Failure {
  const [, flag] = FLAGS.find(([codes]) => codes.test(failure.code)) ?? [];
  if (flag === undefined || denials.length === 0) return failure;
  const hosts = firstFew(
    denials.map(({ host }) => host),
    MAX_NAMED,
  );
  const entries = new Set(denials.slice(0, MAX_NAMED).flatMap(({ needs }) => needs));
  const flags = [...entries].map((entry) => `${flag} ${shellWord(entry)}`).join(' ');
  const always = flag === '--setup-host' ? ', or with --allow-host for the agent too' : '';
  const hint = `The network is closed to ${hosts}. If you trust that, open it with \`${flags}\`${always}.`;
  return { ...failure, hint: [hint, failure.hint].join(' ').trim() };
}
