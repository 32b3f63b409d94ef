import { z } from 'zod';
import type { Broker, Credential, Refusal } from '../../agentctl/protocol.ts';
import { messageOf } from '../../contract/failure.ts';
import { isSameRepository, onForge, webAddressOf, type ForgeRepository } from '../../contract/forge.ts';
import { withoutUser } from '../../contract/repo.ts';
import { printable, shorten } from '../../contract/text.ts';
import { listedSubmodules } from '../git/listed-submodules.ts';
import type { Host } from '../host.ts';
import { findRun, isHeldAsPullRequest } from '../records/record.ts';
import { keyOfFolder } from '../machines/location.ts';
import { openRun, type Run } from '../context/run-context.ts';
import { describeSource, sourceFor, type Grant } from './sources.ts';

const wantSchema = z.object({ url: z.string().max(4000).optional(), rejected: z.string().optional() });

const LOOK_UP_MS = 20_000;

/**
 * Decides what the agentctl in `folder` may have. A run's lease follows from its record alone, which is read at each
 * use: so it ends the moment that the record says so, and a restarted worker has nothing to rebuild.
 */
export function brokerFor(host: Host, folder: string): Broker {
  return {
    async credential(want): Promise<Credential | Refusal> {
      try {
        const { url, rejected } = wantSchema.parse(want);
        const grant = await findGrant(host, folder, url);
        if (rejected === undefined) return await host.sources.credentialFor(grant);
        host.sources.forget(rejected);
        const source = sourceFor(host.config, grant.repository);
        const from = source ? describeSource(source) : 'the worker';
        return {
          refusal: `${grant.repository.host} refused the token from ${from}. It may be wrong, or have expired.`,
        };
      } catch (error) {
        return { refusal: printable(messageOf(error)) };
      }
    },
  };
}

async function findGrant(host: Host, folder: string, url: string | undefined): Promise<Grant> {
  const asked = url === undefined ? undefined : onForge(url);
  const isAsked = ({ repository }: Grant) =>
    url === undefined || (asked !== undefined && isSameRepository(asked, repository));
  for await (const grant of host.loans.get(folder) ?? leaseOf(host, folder)) if (isAsked(grant)) return grant;
  throw new Error(
    `The launch has no credential for ${shorten(withoutUser(url ?? 'gh'), 200)}, only for its own repository.`,
  );
}

/** The launch's own repository comes first, so the rest is looked up only when another is asked for. */
async function* leaseOf(host: Host, folder: string): AsyncGenerator<Grant> {
  const { id, runId } = keyOfFolder(folder);
  const record = await host.records.read(id);
  const own = findRun(record, runId);
  const repository = onForge(record?.origin ?? '');
  if (!record || !own || own.isClosed || own.credentials !== 'managed' || !repository) {
    throw new Error(
      "The launch's lease has ended with its run. `slipway push` pushes its work, and `slipway resume` gives it a new lease.",
    );
  }
  const isCheckingOut = own.plan?.checkout === true && record.workspace?.state === 'claimed';
  const isReadOnly = isHeldAsPullRequest(record, own.request);
  if (isReadOnly && !isCheckingOut) throw new Error("A pull request's code is given no credential.");

  yield { repository, rights: isReadOnly ? 'read' : 'write' };
  if (!isCheckingOut) return;
  const signal = AbortSignal.timeout(LOOK_UP_MS);
  yield* neededForCheckout(openRun(host, record, runId, { signal, failsAs: 'AUTH_FAILED' }), repository);
}

async function* neededForCheckout(run: Run, base: ForgeRepository): AsyncGenerator<Grant> {
  const source = onForge(run.request.contribution?.sourceUrl ?? '');
  if (source) yield { repository: source, rights: 'read', base };
  for (const url of await listedSubmodules(run)) {
    const repository = webAddressOf(url);
    if (repository?.host === base.host) yield { repository, rights: 'read' };
  }
}
