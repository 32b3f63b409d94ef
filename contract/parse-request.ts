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
  LIMITS,
  requestSchema,
  type LaunchRequest,
  type RequestChanges,
} from './request.ts';

const SCRIPTS = ['prepare', 'setup', 'cleanup'] as const;
const TRIMMED = ['id', 'repo', 'pr', 'base', 'defaultBranch', 'branch', 'expectSha', 'executor', 'keep', 'owner'];

/** Names that are kept for parts which this version lacks. They are refused, so that none is silently ignored. */
const RESERVED = ['group'];

const HINTS: Record<string, string> = {
  repo: 'Give a git URL or a path, as `repo` or with --repo.',
  agent: AGENT_HINT,
  'agent.command': 'Write the program and each argument as an item: [sh, -c, "npm test"].',
};

/** The one way in for a request, from the SDK, a file, flags or a workflow's argument. */
export function parseRequest(input: unknown): LaunchRequest {
  const request = parse(requestSchema, tidy(input), refuse);
  check(request);
  checkAgent(request.agent);
  checkPullRequest(request);
  checkExecutor(request);
  return request;
}

export function parseChanges(input: unknown): RequestChanges {
  const changes = parse(changesSchema, tidy(input), refuse);
  check(changes);
  return changes;
}

export function parseId(id: unknown): string {
  return parse(idSchema, id, (problem) => refuse({ ...problem, field: 'id' }));
}

export function refuse({ field, problem, hint }: Problem) {
  return invalidRequest(field || 'request', problem, hint ?? HINTS[field]);
}

/** Brings the spellings that people use to the one that the schema has. */
function tidy(input: unknown): unknown {
  if (!isMapping(input)) return input;
  const bytes = new TextEncoder().encode(JSON.stringify(input)).length;
  if (bytes > LIMITS.requestBytes) {
    const hint = 'Keep long scripts and data in the repository, and call them from there.';
    throw invalidRequest('request', `is ${bytes} bytes, over the limit of ${LIMITS.requestBytes}.`, hint);
  }
  const request = withoutReserved(input);
  const inner = ['contribution', 'agent'].map((field) =>
    isMapping(request[field]) ? (request[field] = { ...request[field] }) : {},
  );
  const edit = (field: string, change: (value: string) => string) => {
    for (const fields of [request, ...inner])
      if (typeof fields[field] === 'string') fields[field] = change(fields[field]);
  };
  // Not trim(): git accepts a name that ends in a no-break space.
  for (const field of [...TRIMMED, 'sourceUrl', 'headBranch', 'headSha', 'name', 'model'])
    edit(field, (value) => value.replace(/^[ \t\r\n]+|(?<![ \t\r\n])[ \t\r\n]+$/g, ''));
  for (const field of [...SCRIPTS, 'prompt'])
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

function withoutReserved(input: Record<string, unknown>): Record<string, unknown> {
  const isEmpty = (value: unknown) => isBlank(value) || (Array.isArray(value) && value.length === 0);
  const unsupported = RESERVED.find((field) => !isEmpty(input[field]));
  if (unsupported !== undefined) {
    throw invalidRequest(unsupported, 'is not supported by this version of Slipway.', 'Leave it out.');
  }
  return Object.fromEntries(Object.entries(input).filter(([field]) => !RESERVED.includes(field)));
}

/** The rules that a schema cannot state. */
function check(request: RequestChanges): void {
  for (const name of SCRIPTS) findPlaceholders(name, request[name] ?? '');
  for (const name of ['setup', 'agent'] as const) {
    const timeout = request.timeouts?.[name];
    if (timeout !== undefined && milliseconds(timeout) === 0) {
      throw invalidRequest(`timeouts.${name}`, 'must be more than zero.', 'Leave it out for the default.');
    }
  }
}

function checkPullRequest(request: LaunchRequest): void {
  const { secrets = [], trusted, contribution, expectSha = '' } = request;
  if (isPullRequest(request) && secrets.length > 0 && !trusted) {
    const hint = 'Leave them out, or vouch for its code with --trusted (trusted: true).';
    throw invalidRequest('secrets', "are not given to a pull request, which is a stranger's code.", hint);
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
      'starts from the checkout, but a selection starts from origin.',
      'Give only one of them.',
    );
  }
}
