import * as z from 'zod';
import type { Broker } from '../../agentctl/protocol.ts';
import type { Config } from '../../contract/config.ts';
import { isSameRepository, parseForgeUrl, toHttpRepository } from '../../contract/forge.ts';
import { withoutUser } from '../../contract/repo.ts';
import { shorten } from '../../contract/text.ts';
import { refusalFor } from '../git/refusal.ts';
import { findRun, isCheckingOut, leaseRights, type LaunchRecord } from '../records/record.ts';
import type { RecordStore } from '../records/store.ts';
import { runIdOfSupervisor } from '../records/turns.ts';
import { describeSourceOf, type Grant, type TokenSources } from './sources.ts';

export interface BrokerDependencies {
  config: Config;
  records: Pick<RecordStore, 'idOf' | 'read'>;
  tokens: TokenSources;
  /** The URLs of the submodules that a run's base lists. */
  listBaseSubmodules: (record: LaunchRecord, runId: string, signal: AbortSignal) => Promise<string[]>;
}

export interface CredentialBroker {
  /** Answers the credential requests of one agentctl. `supervisorId` is the run's id for the run's own agentctl. */
  brokerFor: (launchName: string, supervisorId: string) => Broker;
  /** Gives one agentctl these grants in place of a lease, until `work` ends. */
  withTemporaryGrants: <T>(supervisorId: string, grants: Grant[], work: () => Promise<T>) => Promise<T>;
}

const requestSchema = z.object({ url: z.string().max(4000).optional(), rejected: z.string().optional() });

const LIST_SUBMODULES_MS = 20_000;

/**
 * Decides which tokens an agentctl may have. A lease is not an object: it is derived from the launch's record at each
 * use. So it ends as soon as the record says so, and a restarted worker has nothing to rebuild.
 */
export function createCredentialBroker(dependencies: BrokerDependencies): CredentialBroker {
  const { config, tokens } = dependencies;
  const temporaryGrants = new Map<string, Grant[]>();

  return {
    brokerFor: (launchName, supervisorId) => ({
      async credential(request) {
        try {
          const { url, rejected } = requestSchema.parse(request);
          const grants =
            temporaryGrants.get(supervisorId) ??
            leasedGrants(dependencies, launchName, runIdOfSupervisor(supervisorId));
          const grant = await findGrant(grants, url);
          if (rejected === undefined) return await tokens.credentialFor(grant);
          tokens.forget(rejected);
          const source = describeSourceOf(config, grant.repository);
          return {
            refusal: `${grant.repository.host} refused the token from ${source}. It may be wrong, or have expired.`,
          };
        } catch (error) {
          return { refusal: refusalFor(error) };
        }
      },
    }),

    async withTemporaryGrants(supervisorId, grants, work) {
      temporaryGrants.set(supervisorId, grants);
      try {
        return await work();
      } finally {
        temporaryGrants.delete(supervisorId);
      }
    },
  };
}

/** `url` is absent when `gh` asks, which gets the first grant. */
async function findGrant(grants: Iterable<Grant> | AsyncIterable<Grant>, url: string | undefined): Promise<Grant> {
  const requested = url === undefined ? undefined : parseForgeUrl(url);
  for await (const grant of grants) {
    if (url === undefined || (requested && isSameRepository(requested, grant.repository))) return grant;
  }
  throw new Error(
    `The launch has no credential for ${shorten(withoutUser(url ?? 'gh'), 200)}, only for its own repository.`,
  );
}

/** The launch's own repository comes first, so that submodules are listed only when another repository is requested. */
async function* leasedGrants({ records, listBaseSubmodules }: BrokerDependencies, name: string, runId: string) {
  const id = await records.idOf(name);
  const record = id === undefined ? undefined : await records.read(id);
  const run = findRun(record, runId);
  const origin = parseForgeUrl(record?.origin ?? '');
  if (!record || !run || run.isClosed || run.credentials !== 'managed' || !origin) {
    throw new Error(
      "The launch's lease has ended with its run. `slipway push` pushes its work, and `slipway resume` gives it a new lease.",
    );
  }
  const rights = leaseRights(record, run.request);
  if (!rights && !isCheckingOut(record, run)) throw new Error("A pull request's code is given no credential.");

  yield { repository: origin, rights: rights ?? 'read' } satisfies Grant;
  if (!isCheckingOut(record, run)) return;
  const fork = parseForgeUrl(run.request.contribution?.sourceUrl ?? '');
  if (fork) yield { repository: fork, rights: 'read', base: origin } satisfies Grant;
  for (const url of await listBaseSubmodules(record, runId, AbortSignal.timeout(LIST_SUBMODULES_MS))) {
    const repository = toHttpRepository(url);
    if (repository?.host === origin.host) yield { repository, rights: 'read' } satisfies Grant;
  }
}
