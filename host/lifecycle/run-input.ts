import type { Config } from '../../contract/config.ts';
import { invalidRequest } from '../../contract/failure.ts';
import { parseId, parseLaunchInput, parseResumeChanges } from '../../contract/parse-request.ts';
import type { LaunchInput, RequestChanges } from '../../contract/request.ts';
import type { ResultUpdate } from '../../contract/result.ts';
import { spellingHintWithList } from '../../contract/spelling.ts';
import type { RunInput } from '../../contract/steps.ts';
import { quoted, shorten } from '../../contract/text.ts';
import { findAgent } from '../agents/catalogue.ts';
import { requireAllowedSecrets } from '../credentials/secrets.ts';

export type ParsedRunInput =
  { kind: 'launch'; request: LaunchInput } | { kind: 'resume'; request: ReturnType<typeof parseResumeChanges> };

/** Validates the input of the workflow `id`, which any Temporal client may have written. */
export function parseRunInput(id: string, { kind, request }: RunInput): ParsedRunInput {
  const input: ParsedRunInput =
    kind === 'launch' ? { kind, request: parseLaunchInput(request) } : { kind, request: parseResumeChanges(request) };
  const { id: requestedId = parseId(id) } = input.request;
  if (requestedId !== id) {
    throw invalidRequest('id', `is ${quoted(requestedId)}, but the workflow's id is ${quoted(id)}.`, 'Leave `id` out.');
  }
  return input;
}

/** Refuses a request for a secret or an agent that this host's configuration lacks. */
export function requireSupported(config: Config, request: RequestChanges): void {
  for (const field of ['secrets', 'setupSecrets'] as const) requireAllowedSecrets(config, field, request[field]);
  if (request.agent?.name !== undefined) findAgent(config, request.agent);
}

export function unknownExecutor(executor: string, known: string[]) {
  return invalidRequest(
    'executor',
    `${quoted(executor)} is not known to any worker.`,
    `${spellingHintWithList(executor, known)} A worker reads new profiles when it starts.`,
  );
}

const MAX_TASK_CHARACTERS = 200;

/** The fields of the result that repeat the request. */
export function requestFields(request: RequestChanges): ResultUpdate {
  const { repo, pr, tag, commit, from, rerunOf, labels = {}, executor = 'local', dirty, group, owner, agent } = request;
  const task = agent?.prompt ?? agent?.command?.join(' ');
  return {
    repo,
    pr,
    tag,
    commit,
    from,
    rerunOf,
    task:
      task &&
      shorten(
        task
          .slice(0, 10 * MAX_TASK_CHARACTERS)
          .trim()
          .replace(/\s+/g, ' '),
        MAX_TASK_CHARACTERS,
      ),
    labels,
    executor,
    dirty,
    group,
    owner,
    interactive: agent?.interactive,
  };
}

export interface HostIdentity {
  hostId: string;
  hostName: string;
}

/** The fields of the result that name the host. */
export function hostFields({ hostName, hostId }: HostIdentity): ResultUpdate {
  return { host: hostName, hostId };
}

/** The ids of the launches that a request builds on. It must run on the host that has them. */
export function sourceIdsOf({ from, rerunOf, companions = {} }: RequestChanges): string[] {
  if (rerunOf !== undefined) return [rerunOf];
  return [from, ...Object.values(companions).map((companion) => companion.from)].filter((id) => id !== undefined);
}
