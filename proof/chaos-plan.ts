import type { LaunchRequest } from '../dist/client/index.js';
import type { SampleRemote } from '../test/support/git.ts';
import { sh } from '../test/support/programs.ts';
import type { Expected } from './checker.ts';

export type PlannedLaunch = Expected & { request: LaunchRequest };
export type Planner = ReturnType<typeof createPlanner>;

export const INTENDED_FAILURES = ['CHECK_FAILED', 'SETUP_FAILED', 'AGENT_FAILED', 'REF_NOT_FOUND', 'HEAD_MISMATCH'];

/**
 * Returns a function that plans one launch: its request and its expected outcome. Each pull request and branch has a
 * different commit. `random` selects the commit and how long the scripts take. If it is even, the launch opens a pull
 * request, and otherwise it posts a review. If it is a multiple of 3, the agent needs two turns.
 */
export function createPlanner(remote: SampleRemote & { url: string }, ledger: string) {
  const heads = Array.from({ length: 20 }, (_, index) =>
    remote.commit(
      index % 2 ? `refs/pull/${index}/head` : `refs/heads/topic-${index}`,
      { topic: `${index}` },
      remote.main,
    ),
  );
  return (id: string, random: number, code?: string): PlannedLaunch => {
    const index = random % heads.length;
    const isReview = index % 2 === 1;
    const turns = random % 3 === 0 && code !== 'AGENT_FAILED' ? 2 : 1;
    const text = `${id} turn ${turns}`;
    const script = (name: string, failsWith: string, work = ':') =>
      `echo ${id} ${name} $(git rev-parse HEAD) >>'${ledger}'; sleep ${random / 1000}; ${work}; exit ${Number(code === failsWith)}`;
    // Git ignores the review file. gc keeps a workspace that holds work, so the other kind removes its own.
    const [file, content] = isReview ? ['review.log', '{"body":"%s"}'] : ['work', '%s'];
    const write = `turn=\${SLIPWAY_FEEDBACK:+2}; printf '${content}' "${id} turn \${turn:-1}" >${file}`;
    const selected = code === 'REF_NOT_FOUND' ? 999 : index;
    const request: LaunchRequest = {
      ...{ id, repo: remote.url, expectSha: code === 'HEAD_MISMATCH' ? remote.main : undefined },
      ...(isReview
        ? { pr: selected, publish: { review: file } }
        : { branch: `topic-${selected}`, keep: 'never', publish: { branch: id, pullRequest: { title: id } } }),
      setup: script('setup', 'SETUP_FAILED'),
      // The agent leaves a daemon behind, which Slipway must kill, and the check a file, which it must remove.
      agent: sh(script('agent', 'AGENT_FAILED', `(setsid sleep 3600 &); ${write}`)),
      check: { attempts: turns, script: script('check', 'CHECK_FAILED', `touch litter; grep -q '${text}' ${file}`) },
    };
    const reached = { REF_NOT_FOUND: 0, HEAD_MISMATCH: 0, SETUP_FAILED: 1, AGENT_FAILED: 2 }[code ?? ''] ?? 3;
    const starts = { setup: reached > 0 ? 1 : 0, agent: reached > 1 ? turns : 0, check: reached > 2 ? turns : 0 };
    return {
      id,
      head: heads[index] ?? '',
      code,
      text,
      starts,
      publishes: isReview ? 'review' : 'pullRequest',
      request,
    };
  };
}
