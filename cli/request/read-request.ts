import { existsSync } from 'node:fs';
import { homedir } from 'node:os';
import { join, resolve } from 'node:path';
import { invalidRequest } from '../../contract/failure.ts';
import { isBlank, isMapping } from '../../contract/parse.ts';
import { parseChanges, parseLaunchInput, parseResumeChanges, parseSpareRequest } from '../../contract/parse-request.ts';
import { isRelativePath } from '../../contract/repo.ts';
import type { LaunchInput, LaunchRequest, RequestChanges, ResumeChanges } from '../../contract/request.ts';
import { mergeRequests } from '../../contract/resume.ts';
import { quoted } from '../../contract/text.ts';
import { enclosingCheckout } from '../../system/files.ts';
import type { Context } from '../context/context.ts';
import { readFinishFlags } from './read-finish-flags.ts';
import { readRequestFile, readTextFile } from './read-file.ts';
import type { RequestFlags } from './flags.ts';
import { omitUndefined, parsePairs } from './values.ts';

export async function readRequest(context: Context, flags: RequestFlags): Promise<LaunchInput> {
  return parseLaunchInput(withDefaultRepo(await readFields(context, flags)));
}

export async function readSpareRequest(context: Context, flags: RequestFlags): Promise<LaunchRequest> {
  return parseSpareRequest(withDefaultRepo(await readFields(context, flags)));
}

function withDefaultRepo(given: Record<string, unknown>): Record<string, unknown> {
  return isBlank(given.repo) && isBlank(given.from) ? { ...given, repo: enclosingCheckout() } : given;
}

export async function readChanges(context: Context, flags: RequestFlags): Promise<RequestChanges> {
  return parseChanges(await readFields(context, flags));
}

export async function readResumeChanges(context: Context, flags: RequestFlags): Promise<ResumeChanges> {
  return parseResumeChanges(await readFields(context, flags));
}

/** Merges the fields of the --file request with the flags. Flags take precedence. */
async function readFields({ command }: Context, flags: RequestFlags): Promise<Record<string, unknown>> {
  const { fields: finishFields, others } = await readFinishFlags(flags);
  const {
    agent,
    prompt,
    promptFile,
    model,
    agentArg,
    sandbox,
    interactive,
    acp,
    permissions,
    mcp,
    idleTimeout,
    continue: continueConversation,
    allowHost,
    setupHost,
    budgetTokens,
    budgetUsd,
    setupSecret,
    companion,
    companionFrom,
    ...rest
  } = others;
  const { file, env, label, refTimeout, setupTimeout, timeout, secret, output, warm, keyFile, ...sameNamedFields } =
    rest;
  delete sameNamedFields.json;
  for (const field of [
    'repo',
    'pr',
    'branch',
    'tag',
    'commit',
    'from',
    'expectSha',
    'agent',
    'prompt',
    'access',
    'budgetTokens',
    'budgetUsd',
  ] as const) {
    // An empty value usually comes from an unset shell variable. Ignoring it would launch on the wrong code or task, or
    // without a limit.
    if (flags[field] !== undefined && isBlank(flags[field]))
      throw invalidRequest(field, 'is empty.', 'Give it a value, or leave the flag out.');
  }
  const fromFlags = omitUndefined({
    ...sameNamedFields,
    ...finishFields,
    agent: omitUndefined({
      command: command.length > 0 ? command : undefined,
      name: agent,
      prompt: promptFile === undefined ? prompt : await readPrompt(promptFile, flags),
      args: agentArg,
      continue: continueConversation,
      ...{ model, sandbox, interactive, acp, permissions, mcp },
    }),
    env: parsePairs('env', env),
    labels: parsePairs('labels', label),
    timeouts: omitUndefined({ ref: refTimeout, setup: setupTimeout, agent: timeout, idle: idleTimeout }),
    warm: omitUndefined({ script: warm, keyFiles: keyFile }),
    network: omitUndefined({ allow: allowHost, setup: setupHost }),
    budget: omitUndefined({ tokens: budgetTokens, usd: budgetUsd }),
    companions: omitUndefined({ ...toCompanions('repo', companion), ...toCompanions('from', companionFrom) }),
    secrets: secret,
    setupSecrets: setupSecret,
    outputs: output,
  });
  const request = mergeRequests(file === undefined ? {} : await readRequestFile(file), fromFlags ?? {});
  const companions = isMapping(request.companions) && Object.entries(request.companions);
  return {
    ...withAbsoluteRepo(request),
    ...(companions && {
      companions: Object.fromEntries(companions.map(([name, it]) => [name, isMapping(it) ? withAbsoluteRepo(it) : it])),
    }),
  };
}

function withAbsoluteRepo(fields: Record<string, unknown>): Record<string, unknown> {
  return typeof fields.repo === 'string' ? { ...fields, repo: resolveRepo(fields.repo.trim()) } : fields;
}

function toCompanions(field: 'repo' | 'from', pairs: string[] | undefined) {
  const entries = Object.entries(parsePairs('companions', pairs) ?? {});
  return Object.fromEntries(entries.map(([name, value]) => [name, { [field]: value }]));
}

async function readPrompt(path: string, { prompt, file }: RequestFlags): Promise<string> {
  const field = 'agent.prompt';
  if (prompt !== undefined) throw invalidRequest(field, 'is given twice.', 'Use either --prompt or --prompt-file.');
  if (path === '-' && file === '-') throw invalidRequest(field, 'cannot share standard input with the request.');
  const text = await readTextFile(field, path);
  if (isBlank(text)) throw invalidRequest(field, `${path === '-' ? 'standard input' : path} is empty.`);
  return text;
}

/** Turns a relative repository path into an absolute one. URLs and absolute paths are returned unchanged. */
export function resolveRepo(repo: string): string {
  if (repo === '' || !isRelativePath(repo)) return repo;
  const path = resolve(repo.replace(/^~(?=\/|$)/, homedir()));
  // As in git, a folder inside a checkout refers to that checkout.
  if (existsSync(path)) return existsSync(join(path, 'HEAD')) ? path : (enclosingCheckout(path) ?? path);
  if (existsSync(`${path}.git`)) return `${path}.git`;
  const address = /^[^/.]+\.[^/]+\//.test(repo) ? `https://${repo}` : 'https://host/owner/name';
  throw invalidRequest(
    'repo',
    `${quoted(repo)} is not a git URL, and there is no such folder.`,
    `A URL looks like ${address}.`,
  );
}
