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
  scriptOf,
  type LaunchRequest,
  type RequestChanges,
} from './request.ts';

const SCRIPTS = ['prepare', 'warm', 'setup', 'cleanup'] as const;
const TRIMMED = ['id', 'repo', 'pr', 'base', 'defaultBranch', 'branch', 'expectSha', 'executor', 'keep', 'owner'];

const HINTS: Record<string, string> = {
  repo: 'Give a git URL or a path, as `repo` or with --repo.',
  agent: AGENT_HINT,
  warm: 'Write it as { script, keyFiles }.',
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

/** The request that spares are to be made for. It needs no agent. */
export function parseSpareRequest(input: unknown): LaunchRequest {
  const request = parseRequest(isMapping(input) ? { ...input, agent: { command: ['true'] } } : input);
  if (!request.warm) throw invalidRequest('warm', 'is required.', 'Give the script, as warm.script or with --warm.');
  if ((request.executor ?? 'local') !== 'local')
    throw invalidRequest('executor', 'must be local: no other has spares.', 'There, warm.script runs before setup.');
  if (request.prepare !== undefined) throw invalidRequest('prepare', 'makes its own workspace, and so takes no spare.');
  return request;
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
  // Not trim(): git accepts a name that ends in a no-break space.
  for (const field of [...TRIMMED, 'group', 'sourceUrl', 'headBranch', 'headSha', 'name', 'model'])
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
    throw invalidRequest('request', 'cannot be written as JSON: it is nested too deep, or holds itself.');
  }
}

/** The rules that a schema cannot state. */
function check(request: RequestChanges): void {
  for (const name of SCRIPTS) findPlaceholders(name, scriptOf(request, name) ?? '');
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
