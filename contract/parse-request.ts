import { AGENT_HINT, checkAgent } from './agent.ts';
import { milliseconds } from './duration.ts';
import { invalidRequest } from './failure.ts';
import { isBlank, isMapping, parse, type Problem } from './parse.ts';
import { findPlaceholders } from './placeholders.ts';
import { localPath, parsePullPage } from './repo.ts';
import {
  changesSchema,
  idSchema,
  isPullRequest,
  isUntrusted,
  LIMITS,
  requestSchema,
  scriptOf,
  type LaunchRequest,
  type RequestChanges,
} from './request.ts';

const SCRIPTS = ['prepare', 'warm', 'setup', 'cleanup'] as const;
const TRIMMED_FIELDS = [
  'id',
  'repo',
  'pr',
  'base',
  'defaultBranch',
  'branch',
  'expectSha',
  'executor',
  'keep',
  'owner',
];

const HINTS: Record<string, string> = {
  repo: 'Give a git URL or a path, as `repo` or with --repo.',
  agent: AGENT_HINT,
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
export function parseRequest(input: unknown): LaunchRequest {
  const request = parse(requestSchema, normalize(input), toInvalidRequest);
  checkScriptsAndTimeouts(request);
  checkAgent(request.agent);
  checkPullRequest(request);
  checkExecutor(request);
  return request;
}

export function parseChanges(input: unknown): RequestChanges {
  const changes = parse(changesSchema, normalize(input), toInvalidRequest);
  checkScriptsAndTimeouts(changes);
  return changes;
}

/** Validates a request for which spare workspaces are to be made. It needs no agent. */
export function parseSpareRequest(input: unknown): LaunchRequest {
  const request = parseRequest(isMapping(input) ? { ...input, agent: { command: ['true'] } } : input);
  if (!request.warm) throw invalidRequest('warm', 'is required.', 'Give the script, as warm.script or with --warm.');
  if ((request.executor ?? 'local') !== 'local')
    throw invalidRequest(
      'executor',
      'must be local: only that executor has spare workspaces.',
      'On other executors, each launch runs warm.script itself, before setup.',
    );
  if (request.prepare !== undefined)
    throw invalidRequest('prepare', 'makes its own workspace, so it cannot use a spare workspace.');
  if (request.network) throw invalidRequest('network', 'cannot be enforced for a spare workspace, which is local.');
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
  const inner = ['contribution', 'agent', 'warm'].map((field) =>
    isMapping(request[field]) ? (request[field] = { ...request[field] }) : {},
  );
  const edit = (field: string, change: (value: string) => string) => {
    for (const fields of [request, ...inner])
      if (typeof fields[field] === 'string') fields[field] = change(fields[field]);
  };
  // Do not use trim(), which also removes a no-break space: git accepts a name that ends in one.
  for (const field of [...TRIMMED_FIELDS, 'group', 'sourceUrl', 'headBranch', 'headSha', 'name', 'model'])
    edit(field, (value) => value.replace(/^[ \t\r\n]+|(?<![ \t\r\n])[ \t\r\n]+$/g, ''));
  for (const field of [...SCRIPTS, 'script', 'prompt'])
    edit(field, (script) => script.replace(/^\uFEFF/, '').replaceAll('\r\n', '\n'));
  edit('pr', (pr) => pr.replace(/^[#!](?=\d)/, ''));
  for (const field of ['expectSha', 'headSha']) edit(field, (sha) => sha.toLowerCase());
  for (const field of ['repo', 'sourceUrl']) edit(field, (repo) => repo.replace(/(?<=[^/])\/+$/, ''));

  const page = typeof request.repo === 'string' ? parsePullPage(request.repo) : undefined;
  if (page && !isBlank(request.pr) && Number(request.pr) !== page.pr) {
    throw invalidRequest(
      'pr',
      `differs from the pull request in repo's address, ${page.pr}.`,
      'Give only one of them.',
    );
  }
  return { ...request, ...page };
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
  for (const name of ['setup', 'agent'] as const) {
    const timeout = request.timeouts?.[name];
    if (timeout !== undefined && milliseconds(timeout) === 0) {
      throw invalidRequest(`timeouts.${name}`, 'must be more than zero.', 'Leave it out for the default.');
    }
  }
}

function checkPullRequest(request: LaunchRequest): void {
  const { access, contribution, expectSha = '' } = request;
  const trustHint =
    "or pass --trusted (trusted: true) if you trust the pull request's code. Then also name the executor, such as --executor sandbox: a trusted pull request runs on the host by default.";
  for (const field of ['secrets', 'setupSecrets'] as const) {
    if (isUntrusted(request) && request[field]?.length) {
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
  const { headSha = '' } = contribution ?? {};
  if (!headSha.startsWith(expectSha) && !expectSha.startsWith(headSha)) {
    throw invalidRequest('expectSha', `differs from contribution.headSha, ${headSha}.`, 'Leave it out.');
  }
}

function checkExecutor(request: LaunchRequest): void {
  const { executor, repo, prepare, include = [], dirty, detach, branch } = request;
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
  if (dirty && (isPullRequest(request) || branch !== undefined)) {
    throw invalidRequest(
      'dirty',
      "starts from the checkout's uncommitted work, but `pr`, `branch` and `contribution` start from origin.",
      'Give only one of them.',
    );
  }
}
