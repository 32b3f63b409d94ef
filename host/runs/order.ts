import { invalidRequest } from '../../contract/failure.ts';
import { parseChanges, parseId, parseRequest } from '../../contract/parse-request.ts';
import type { LaunchRequest, RequestChanges } from '../../contract/request.ts';
import type { Findings } from '../../contract/result.ts';
import { knownHint } from '../../contract/spelling.ts';
import type { Order } from '../../contract/steps.ts';
import { quoted } from '../../contract/text.ts';
import { findAgent } from '../agents/catalogue.ts';
import { requireAllowedSecrets } from '../credentials/policy.ts';
import { executorNames } from '../executors/executor.ts';
import type { Host } from '../host.ts';

export type CheckedOrder = { kind: 'launch'; request: LaunchRequest } | { kind: 'resume'; request: RequestChanges };

/** Reads what the workflow `id` was started with. Any Temporal client may have written it. */
export function checkOrder(host: Host, id: string, { kind, request }: Order): CheckedOrder {
  const order: CheckedOrder =
    kind === 'launch' ? { kind, request: parseRequest(request) } : { kind, request: parseChanges(request) };
  const { id: given = parseId(id), executor = 'local' } = order.request;
  if (given !== id) {
    throw invalidRequest('id', `is ${quoted(given)}, but the workflow's id is ${quoted(id)}.`, 'Leave `id` out.');
  }
  const known = executorNames(host.config);
  // A resume can only repeat its launch's executor, whose profile is in the record.
  if (kind === 'launch' && !known.includes(executor)) {
    throw invalidRequest('executor', `${quoted(executor)} is not known to this worker.`, knownHint(executor, known));
  }
  requireAllowedSecrets(host, order.request);
  if (order.request.agent?.name !== undefined) findAgent(host.config, order.request.agent);
  return order;
}

/** The part of the result that repeats the request. */
export function echo({ repo, pr, labels = {}, executor = 'local', dirty, owner, agent }: RequestChanges): Findings {
  return { repo, pr, labels, executor, dirty, owner, interactive: agent?.interactive };
}
