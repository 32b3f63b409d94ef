import { readDocument } from '../../contract/document.ts';
import { invalidRequest, LaunchFailure } from '../../contract/failure.ts';
import { LIMITS } from '../../contract/fields.ts';
import { isMapping } from '../../contract/parse.ts';
import { parseRepoConfig } from '../../contract/parse-request.ts';
import { hasProxy, isNetworkClosed } from '../../contract/profile.ts';
import { fieldsGivenBy, REPO_CONFIG_FILE, type RepoConfig } from '../../contract/repo-config.ts';
import { firstFew } from '../../contract/text.ts';
import type { RunContext } from '../context/run-context.ts';
import { matchesAny } from '../env/filter.ts';
import type { Repository } from '../git/git.ts';
import { AS_BYTES } from '../git/paths.ts';
import { findAboveCeiling } from '../proxy/policy.ts';
import { repoDefaultsOf } from '../records/record.ts';
import type { RunState } from '../records/run-state.ts';

export type RepoConfigContext = Pick<RunContext, 'state' | 'report' | 'proxy' | 'agentVariables'>;

const MISSPELLED_FILE = '.slipway.yml';

/** Whether the launch takes defaults from its repository, and has not read them from this commit yet. */
export function needsRepoConfig({ request, record }: RunState, baseCommit: string): boolean {
  return request.repoConfig === true && record.repoConfig?.commit !== baseCommit;
}

/** Reads `.slipway.yaml` from the base's commit, and records it. From then on, it is part of the run's request. */
export async function readRepoConfig(run: RepoConfigContext, repository: Repository, commit: string): Promise<void> {
  const source = `${REPO_CONFIG_FILE} at ${commit.slice(0, 12)}`;
  const toError = (problem: string) => new LaunchFailure('INVALID_CONFIG', `${source} ${problem}`);
  const listing = await repository.run(['ls-tree', '--long', commit, '--', REPO_CONFIG_FILE, MISSPELLED_FILE]);
  const [, mode, blob, size] = /^(\d+) \w+ (\w+) +(\S+)\t\.slipway\.yaml$/m.exec(listing) ?? [];
  let file: RepoConfig = {};
  if (blob !== undefined) {
    if (!mode?.startsWith('100')) throw toError('is not a regular file.');
    if (Number(size) > LIMITS.fileBytes) throw toError(`is over the limit of ${LIMITS.fileBytes} bytes.`);
    // Git's output comes without its last newline, which is half of a character in UTF-16.
    const content = (await repository.run(['cat-file', 'blob', blob], AS_BYTES)).padEnd(Number(size), '\n');
    const document = readDocument(Buffer.from(content, 'latin1'), toError) ?? {};
    if (!isMapping(document)) throw toError('must hold a mapping of fields, such as `setup: …`.');
    file = limitNetwork(run, validate(run, source, document));
  } else if (listing !== '') run.report.warn(`${MISSPELLED_FILE} was not read. Its name must be ${REPO_CONFIG_FILE}.`);

  await run.state.update((record) => {
    const firstCommit = (record.checkout && record.repoConfig?.firstCommit) ?? commit;
    record.repoConfig = { commit, firstCommit, file };
  });
  reportRepoConfig(run);
  if (file.network) await run.proxy?.update();
}

/** Adds to the result which fields the repository gave. */
export function reportRepoConfig({ state, report }: Pick<RunContext, 'state' | 'report'>): void {
  const { repoConfig } = state.record;
  const defaults = repoDefaultsOf(state.record, state.runRecord);
  if (repoConfig && defaults)
    report.add({ repoConfig: { commit: repoConfig.commit, fields: fieldsGivenBy(defaults, state.runRecord.request) } });
}

/** The request is not at fault for a mistake in the file, so that is `INVALID_CONFIG`. */
function validate({ state, agentVariables }: RepoConfigContext, source: string, document: unknown): RepoConfig {
  try {
    const file = parseRepoConfig(document);
    const name =
      hasProxy(state.record.remote?.profile) &&
      Object.keys(file.env ?? {}).find((it) => matchesAny(agentVariables, it));
    const hint = "Behind the launch proxy, an agent's key and address come only from the worker's environment.";
    if (name) throw invalidRequest('env', `cannot have ${name}.`, hint);
    return file;
  } catch (error) {
    if (!(error instanceof LaunchFailure)) throw error;
    throw LaunchFailure.from({ ...error.toJSON(), code: 'INVALID_CONFIG', message: `${source}: ${error.message}` });
  }
}

/** The file serves every executor, so its hosts are left out where nothing enforces them, or the worker forbids them. */
function limitNetwork({ state, report }: RepoConfigContext, { network, ...others }: RepoConfig): RepoConfig {
  const profile = state.record.remote?.profile;
  if (!network || !isNetworkClosed(profile)) return others;
  const refused = Object.values(network).flatMap((hosts) => hosts.filter((host) => findAboveCeiling(profile, [host])));
  if (refused.length > 0)
    report.warn(
      `${REPO_CONFIG_FILE} lists hosts outside the executor's ceiling, which stay closed: ${firstFew(refused)}.`,
    );
  const lists = Object.entries(network).map(
    ([list, hosts]) => [list, hosts.filter((host) => !refused.includes(host))] as const,
  );
  return { ...others, network: Object.fromEntries(lists) };
}
