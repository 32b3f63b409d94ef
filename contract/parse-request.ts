import { milliseconds } from './duration.ts';
import { invalidRequest } from './failure.ts';
import { isBlank, isMapping, parse, type Problem } from './parse.ts';
import { findPlaceholders } from './placeholders.ts';
import { localPath, parsePullPage } from './repo.ts';
import { changesSchema, idSchema, LIMITS, requestSchema, type LaunchRequest, type RequestChanges } from './request.ts';

const SCRIPTS = ['prepare', 'setup', 'cleanup'] as const;
const TRIMMED = ['id', 'repo', 'pr', 'base', 'defaultBranch', 'branch', 'expectSha', 'executor', 'keep'];

/** Names that are kept for parts which this version lacks. They are refused, so that none is silently ignored. */
const RESERVED = ['contribution', 'secrets', 'group', 'owner'];

const HINTS: Record<string, string> = {
  repo: 'Give a git URL or a path, as `repo` or with --repo.',
  agent: 'Give the command as `agent: { command: [program, argument] }`, or after `--` on the command line.',
  'agent.command': 'Write the program and each argument as an item: [sh, -c, "npm test"].',
};

/** The one way in for a request, from the SDK, a file, flags or a workflow's argument. */
export function parseRequest(input: unknown): LaunchRequest {
  const request = parse(requestSchema, tidy(input), refuse);
  check(request);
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
  const edit = (field: string, change: (value: string) => string) => {
    if (typeof request[field] === 'string') request[field] = change(request[field]);
  };
  // Not trim(): git accepts a name that ends in a no-break space.
  for (const field of TRIMMED) edit(field, (value) => value.replace(/^[ \t\r\n]+|(?<![ \t\r\n])[ \t\r\n]+$/g, ''));
  for (const field of SCRIPTS) edit(field, (script) => script.replace(/^\uFEFF/, '').replaceAll('\r\n', '\n'));
  edit('pr', (pr) => pr.replace(/^[#!](?=\d)/, ''));
  edit('expectSha', (sha) => sha.toLowerCase());
  edit('repo', (repo) => repo.replace(/(?<=[^/])\/+$/, ''));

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
  const { agent, credentials } = input;
  const unsupported =
    RESERVED.find((field) => !isEmpty(input[field])) ??
    (isMapping(agent) && !isBlank(agent.name ?? agent.prompt) ? 'agent.name' : undefined) ??
    (credentials === 'managed' ? 'credentials' : undefined);
  if (unsupported !== undefined) {
    const hint = { 'agent.name': HINTS.agent, credentials: 'Use "inherit".' }[unsupported] ?? 'Leave it out.';
    const what = unsupported === 'credentials' ? '"managed" is' : 'is';
    throw invalidRequest(unsupported, `${what} not supported by this version of Slipway.`, hint);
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

function checkExecutor({ executor, repo, prepare, include = [], dirty, detach, pr, branch }: LaunchRequest): void {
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
  if (dirty && (pr !== undefined || branch !== undefined)) {
    throw invalidRequest(
      'dirty',
      'starts from the checkout, but a selection starts from origin.',
      'Give only one of them.',
    );
  }
}
