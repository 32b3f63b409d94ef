import type { Companion } from '../../contract/companions.ts';
import { invalidRequest, LaunchFailure } from '../../contract/failure.ts';
import { isUntrusted, type LaunchRequest } from '../../contract/request.ts';
import type { RecordStore } from '../records/store.ts';
import { withSource } from '../start/source.ts';

type Records = Pick<RecordStore, 'read'>;

/** The request of a launch that would check out what a companion selects. It is checked out by the same code. */
export async function companionRequest(records: Records, name: string, companion: Companion): Promise<LaunchRequest> {
  const agent = { command: ['true'] };
  const { repo = '', from, branch } = companion;
  if (from === undefined) return { ...companion, repo, base: branch, agent };
  const request = await withSource(records, { ...companion, repo: companion.repo, from, agent }).catch(
    (error: unknown) => {
      throw forCompanion(name, error);
    },
  );
  if (isUntrusted(request)) {
    const problem = `names a launch of an untrusted pull request, whose files may not reach this launch's agent.`;
    throw invalidRequest(`companions.${name}.from`, problem, `Start this launch with --from ${from} instead.`);
  }
  return { ...request, executor: undefined, dirty: undefined };
}

/** Refuses a request whose companions could not be selected. `recorded` are those that were selected before. */
export async function requireCompanions(records: Records, { companions = {} }: LaunchRequest, recorded: object = {}) {
  for (const [name, companion] of Object.entries(companions))
    if (!Object.hasOwn(recorded, name)) await companionRequest(records, name, companion);
}

/** Says which companion a failure is about. */
export function forCompanion(name: string, error: unknown): unknown {
  if (!(error instanceof LaunchFailure)) return error;
  const field = `companions.${name}`;
  return LaunchFailure.from({ ...error.toJSON(), field, message: `${field}: ${error.message}` });
}
