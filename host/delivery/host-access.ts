import { randomUUID } from 'node:crypto';
import { toHttpRepository } from '../../contract/forge.ts';
import { withDeadline } from '../../system/promises.ts';
import type { RunContext } from '../context/run-context.ts';
import type { CredentialBroker } from '../credentials/broker.ts';
import type { Grant } from '../credentials/sources.ts';

export type GrantBroker = Pick<CredentialBroker, 'withTemporaryGrants'>;

/** A remote that is only consulted must answer within this time. */
const READ_TIMEOUT_MS = 120_000;

/**
 * Lets git on the worker's host use these grants while `work` runs. They go to
 * an agentctl that runs no process, so nothing of the launch can use them. Without managed credentials they have no
 * effect.
 */
export async function withGrants<T>(
  broker: GrantBroker,
  run: Pick<RunContext, 'reopen'>,
  { supervisorId, grants }: { supervisorId: string; grants: Grant[] },
  work: (onHost: RunContext) => Promise<T>,
): Promise<T> {
  const onHost = run.reopen({ supervisorId, isOnHost: true });
  try {
    return await broker.withTemporaryGrants(supervisorId, grants, () => work(onHost));
  } finally {
    // The run's own signal may have aborted, and the agentctl must still end.
    await onHost.reopen({ signal: new AbortController().signal }).supervisor.stop();
    await onHost.machine.remove(onHost.supervisor.folder);
  }
}

/** Like `withGrants`, to read one remote for a limited time. Without `url`, managed credentials give nothing. */
export function withReadAccess<T>(
  broker: GrantBroker,
  run: Pick<RunContext, 'reopen' | 'signal'>,
  url: string | undefined,
  work: (onHost: RunContext) => Promise<T>,
): Promise<T> {
  const repository = toHttpRepository(url ?? '');
  const grants: Grant[] = repository ? [{ repository, rights: 'read' }] : [];
  const deadline = { ms: READ_TIMEOUT_MS, reason: new Error(`It did not answer within ${READ_TIMEOUT_MS / 1000} s.`) };
  const access = { supervisorId: `read-${randomUUID()}`, grants };
  return withGrants(broker, run, access, (onHost) =>
    withDeadline(run.signal, deadline, (signal) => work(onHost.reopen({ signal }))),
  );
}
