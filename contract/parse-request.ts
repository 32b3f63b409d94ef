import { AGENT_HINT, checkAgent } from './agent.ts';
import { checkCompanions } from './companions.ts';
import { milliseconds } from './duration.ts';
import { invalidRequest } from './failure.ts';
import { idSchema, LIMITS } from './fields.ts';
import { isBlank, isMapping, parse, type Problem } from './parse.ts';
import { findPlaceholders } from './placeholders.ts';
import { checkPublish } from './publish-rules.ts';
import { repoConfigSchema, type RepoConfig } from './repo-config.ts';
import { localPath, parsePullPage } from './repo.ts';
import {
  changesSchema,
  launchInputSchema,
  resumeSchema,
  type LaunchInput,
  isPullRequest,
  isUntrusted,
  requestSchema,
  scriptOf,
  type LaunchRequest,
  type RequestChanges,
} from './request.ts';
import { checkSelection, checkSourceFields } from './selection-rules.ts';
import { normalizeText } from './text.ts';

const SCRIPTS = ['prepare', 'warm', 'setup', 'check', 'cleanup'] as const;
const TRIMMED_FIELDS = [
  'id',
  'repo',
  'pr',
  'base',
  'defaultBranch',
  'branch',
  'tag',
  'commit',
  'from',
  'expectSha',
  'executor',
  'keep',
  'owner',
];

const HINTS: Record<string, string> = {
  repo: 'Give a git URL or a path, as `repo` or with --repo.',
  commit: 'To start from a name, use --branch (branch) or --tag (tag).',
  agent: AGENT_HINT,
  check: 'Write it as { script, attempts, timeout }.',
  publish: 'Write it as { branch, pullRequest, review, status }.',
  'publish.pullRequest': 'Write it as true, or as { title, body, draft, labels }.',
  warm: 'Write it as { script, keyFiles }.',
  network: 'Write it as { allow: [HOST], setup: [HOST] }.',
  budget: 'Write it as { tokens, usd }.',
  'agent.command': 'Write the program and each argument as an item: [sh, -c, "npm test"].',
};

/**
 * Validates a launch request, and returns it in normal form: names are trimmed, empty fields are dropped, and a pull
 * request's web URL becomes `repo` and `pr`. Defaults are not filled in. Every request goes through this function,
 * whether it comes from the SDK, a file, flags or a workflow's argument.
 *
 * @throws A `LaunchFailure` with the code `INVALID_REQUEST`, and the `field` that is at fault.
 */
export function parseRequest(input: { from: string }): LaunchInput;
export function parseRequest(input: unknown): LaunchRequest;
export function parseRequest(input: unknown): LaunchInput {
  return parseLaunchInput(input);
}

/** `parseRequest`, for input that may have `from` in place of `repo`. */
export function parseLaunchInput(input: unknown): LaunchInput {
  if (!isMapping(input) || isBlank(input.from)) return parseWholeRequest(input);
  const request = parse(launchInputSchema, normalize(input), toInvalidRequest);
  // The other rules depend on what the request takes from its source. The host checks them once it has added that.
  checkOwnFields(request);
  checkSourceFields(request);
  return request as LaunchInput;
}

/** Validates a request that already has the fields which it takes from its source, such as a recorded one. */
export function parseWholeRequest(input: unknown): LaunchRequest {
  const request = parse(requestSchema, normalize(input), toInvalidRequest);
  checkOwnFields(request);
  checkPullRequest(request);
  checkExecutor(request);
  checkPublish(request);
  return request;
}

function checkOwnFields(request: Omit<LaunchRequest, 'repo'>): void {
  checkScriptsAndTimeouts(request);
  checkAgent(request.agent);
  checkSelection(request);
  checkCompanions(request.companions);
}

/** Like `parseChanges`, and also accepts `sync`. */
export function parseResumeChanges(input: unknown) {
  const { sync, ...others } = isMapping(input) ? input : {};
  const named = { true: 'selection', false: undefined }[String(sync)];
  const fields = typeof sync === 'boolean' || named ? { ...others, sync: named } : input;
  const changes = parse(resumeSchema, normalize(fields), toInvalidRequest);
  checkScriptsAndTimeouts(changes);
  return changes;
}

/** Validates the content of a `.slipway.yaml` by the rules for the same fields of a request. */
export function parseRepoConfig(input: unknown): RepoConfig {
  const file = parse(repoConfigSchema, normalize(input), (problem) =>
    Object.hasOwn(requestSchema.shape, problem.field) && !Object.hasOwn(repoConfigSchema.shape, problem.field)
      ? invalidRequest(problem.field, 'cannot be set by a repository.', 'Give it in the request.')
      : toInvalidRequest(problem),
  );
  checkScriptsAndTimeouts(file);
  return file;
}

export function parseChanges(input: unknown): RequestChanges {
  const changes = parse(changesSchema, normalize(input), toInvalidRequest);
  checkScriptsAndTimeouts(changes);
  return changes;
}

/** Validates a request for which spare workspaces are to be made. It needs no agent. */
export function parseSpareRequest(input: unknown): LaunchRequest {
  const request = parseLaunchInput(isMapping(input) ? { ...input, agent: { command: ['true'] } } : input);
  if (request.repo === undefined || request.from !== undefined)
    throw invalidRequest('from', "starts from another launch's work, so it cannot use a spare workspace.");
  if (!request.warm) throw invalidRequest('warm', 'is required.', 'Give the script, as warm.script or with --warm.');
  if (request.prepare !== undefined)
    throw invalidRequest('prepare', 'makes its own workspace, so it cannot use a spare workspace.');
  return request;
}

export function parseId(id: unknown): string {
  return parse(idSchema, id, (problem) => toInvalidRequest({ ...problem, field: 'id' }));
}

export function toInvalidRequest({ field, problem, hint }: Problem) {
  return invalidRequest(field || 'request', problem, hint ?? HINTS[field]);
}

/**
 * Checks the request's size, and converts other accepted spellings, such as `pr: '#12'`, to the form that the schema
 * expects.
 */
function normalize(input: unknown): unknown {
  if (!isMapping(input)) return input;
  const bytes = sizeOf(input);
  if (bytes > LIMITS.requestBytes) {
    const hint = 'Keep long scripts and data in the repository, and call them from there.';
    throw invalidRequest('request', `is ${bytes} bytes, over the limit of ${LIMITS.requestBytes}.`, hint);
  }
  const request = { ...input };
  const inner = ['contribution', 'agent', 'warm', 'check'].map((field) =>
    isMapping(request[field]) ? (request[field] = { ...request[field] }) : {},
  );
  if (isMapping(request.companions)) {
    const copies = Object.entries(request.companions).map(
      ([name, it]) => [name, isMapping(it) ? { ...it } : it] as const,
    );
    request.companions = Object.fromEntries(copies);
    inner.push(...copies.map(([, companion]) => companion).filter(isMapping));
  }
  const edit = (field: string, change: (value: string) => string) => {
    for (const fields of [request, ...inner])
      if (typeof fields[field] === 'string') fields[field] = change(fields[field]);
  };
  // Do not use trim(), which also removes a no-break space: git accepts a name that ends in one.
  for (const field of [...TRIMMED_FIELDS, 'group', 'sourceUrl', 'headBranch', 'headSha', 'name', 'model'])
    edit(field, (value) => value.replace(/^[ \t\r\n]+|(?<![ \t\r\n])[ \t\r\n]+$/g, ''));
  for (const field of [...SCRIPTS, 'script', 'prompt']) edit(field, normalizeText);
  edit('pr', (pr) => pr.replace(/^[#!](?=\d)/, ''));
  for (const field of ['expectSha', 'headSha', 'commit']) edit(field, (sha) => sha.toLowerCase());
  for (const field of ['repo', 'sourceUrl']) edit(field, (repo) => repo.replace(/(?<=[^/])\/+$/, ''));

  const page = typeof request.repo === 'string' ? parsePullPage(request.repo) : undefined;
  if (page && !isBlank(request.pr) && Number(request.pr) !== page.pr) {
    throw invalidRequest(
      'pr',
      `differs from the pull request in repo's address, ${page.pr}.`,
      'Give only one of them.',
    );
  }
  return { ...request, ...page, ...(isMapping(request.publish) && { publish: normalizePublish(request.publish) }) };
}

/** `branch` and `pullRequest` may be true or false, which a file gives as text. */
function normalizePublish({ branch, pullRequest, ...others }: Record<string, unknown>) {
  const replace = (value: unknown, ifTrue: unknown) =>
    value === true || value === 'true' ? ifTrue : value === false || value === 'false' ? undefined : value;
  return { ...others, branch: replace(branch, true), pullRequest: replace(pullRequest, {}) };
}

function sizeOf(input: object): number {
  try {
    return new TextEncoder().encode(JSON.stringify(input)).length;
  } catch {
    throw invalidRequest('request', 'cannot be written as JSON: it is nested too deeply, or has a circular reference.');
  }
}

/** Checks the rules that the schema cannot express: the scripts' placeholders, and timeouts of zero. */
function checkScriptsAndTimeouts(request: RequestChanges): void {
  for (const name of SCRIPTS) findPlaceholders(name, scriptOf(request, name) ?? '');
  const { timeouts, check } = request;
  const named = {
    'timeouts.setup': timeouts?.setup,
    'timeouts.agent': timeouts?.agent,
    'timeouts.idle': timeouts?.idle,
    'check.timeout': check?.timeout,
  };
  for (const [field, timeout] of Object.entries(named)) {
    if (timeout !== undefined && milliseconds(timeout) === 0) {
      throw invalidRequest(field, 'must be more than zero.', 'Leave it out for the default.');
    }
  }
}

function checkPullRequest(request: RequestChanges): void {
  const { access } = request;
  const trustHint =
    "or pass --trusted (trusted: true) if you trust the pull request's code. Then also name the executor, such as --executor sandbox: a trusted pull request runs on the host by default.";
  for (const field of ['secrets', 'setupSecrets', 'companions'] as const) {
    if (isUntrusted(request) && Object.keys(request[field] ?? {}).length > 0) {
      const problem = 'are not given to a pull request, because its code is untrusted.';
      throw invalidRequest(field, problem, `Leave them out, ${trustHint}`);
    }
  }
  if (isPullRequest(request) && access === 'write')
    throw invalidRequest('access', 'cannot be write for a pull request.', '`slipway push` publishes its work.');
  if (isUntrusted(request) && access !== undefined) {
    const problem = 'is not given to a pull request, because its code is untrusted.';
    throw invalidRequest('access', problem, `Leave it out, ${trustHint}`);
  }
}

function checkExecutor(request: LaunchRequest): void {
  const { executor, repo, prepare, include = [], dirty, detach, branch, tag, commit } = request;
  if (request.sparse && prepare !== undefined)
    throw invalidRequest(
      'sparse',
      'applies to the built-in clone, which `prepare` replaces.',
      'Run `git sparse-checkout set` in that script.',
    );
  if (request.sparse && executor === 'worktree')
    throw invalidRequest(
      'sparse',
      "would change your repository's configuration, which a worktree shares.",
      'Use the local executor.',
    );
  if (executor !== 'worktree') {
    const [field] = Object.entries({ include: include.length > 0, dirty, detach }).find(([, isSet]) => isSet) ?? [];
    if (field !== undefined) throw invalidRequest(field, 'is for a worktree only.', 'Add --executor worktree.');
    return;
  }
  if (localPath(repo) === undefined) {
    throw invalidRequest(
      'repo',
      "must be the path of a checkout on the worker's host, for a worktree.",
      'For a URL, use the local executor.',
    );
  }
  if (prepare !== undefined)
    throw invalidRequest('prepare', 'replaces the clone, and a worktree has none.', 'Use `setup`.');
  if (dirty && (isPullRequest(request) || (branch ?? tag ?? commit) !== undefined)) {
    throw invalidRequest(
      'dirty',
      "starts from the checkout's uncommitted work, but `pr`, `branch`, `tag`, `commit` and `contribution` start from origin.",
      'Give only one of them.',
    );
  }
}
