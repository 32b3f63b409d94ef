import { invalidRequest } from '../../contract/failure.ts';
import { parseChanges, parseId, parseRequest } from '../../contract/parse-request.ts';
import type { LaunchRequest, RequestChanges } from '../../contract/request.ts';
import type { ResultUpdate } from '../../contract/result.ts';
import { knownHint } from '../../contract/spelling.ts';
import type { RunInput } from '../../contract/steps.ts';
import { quoted } from '../../contract/text.ts';
import { findAgent } from '../agents/catalogue.ts';
import { requireAllowedSecrets } from '../credentials/policy.ts';
import type { Host } from '../host.ts';

export type CheckedOrder = { kind: 'launch'; request: LaunchRequest } | { kind: 'resume'; request: RequestChanges };

/** Reads what the workflow `id` was started with. Any Temporal client may have written it. */
export function readOrder(id: string, { kind, request }: RunInput): CheckedOrder {
  const order: CheckedOrder =
    kind === 'launch' ? { kind, request: parseRequest(request) } : { kind, request: parseChanges(request) };
  const { id: given = parseId(id) } = order.request;
  if (given !== id) {
    throw invalidRequest('id', `is ${quoted(given)}, but the workflow's id is ${quoted(id)}.`, 'Leave `id` out.');
  }
  return order;
}

/** Refuses what this host does not allow or know. */
export function checkOnHost(host: Host, request: RequestChanges): void {
  requireAllowedSecrets(host, request);
  if (request.agent?.name !== undefined) findAgent(host.config, request.agent);
}

export function unknownExecutor(executor: string, known: string[]) {
  return invalidRequest('executor', `${quoted(executor)} is not known to any worker.`, knownHint(executor, known));
}

/** The part of the result that repeats the request. */
export function echo(request: RequestChanges): ResultUpdate {
  const { repo, pr, labels = {}, executor = 'local', dirty, group, owner, agent } = request;
  return { repo, pr, labels, executor, dirty, group, owner, interactive: agent?.interactive };
}

export function whereabouts({ name, id }: Host): ResultUpdate {
  return { host: name, hostId: id };
}
