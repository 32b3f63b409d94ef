import { DISK_HINT, LaunchFailure, NO_SPACE } from '../../contract/failure.ts';
import type { FailureCode } from '../../contract/failure-codes.ts';
import { mask } from '../../contract/mask.ts';
import { withoutUser } from '../../contract/repo.ts';
import { lastLines, shorten } from '../../contract/text.ts';
import type { CommandResult } from '../../system/machine.ts';
import { findHelperRefusal } from './refusal.ts';

const AUTH_REFUSED =
  /Authentication failed|could not read (?:Username|Password)|Permission denied \(|returned error: 40[13]|Access denied|Host key verification failed|credentials for .* not found|Authorization error/i;
const UNREACHABLE =
  /Could not resolve|Failed to connect|Couldn't connect|Connection (?:refused|timed out|reset)|SSL|certificate/i;
const NO_REPOSITORY = /not found|does not appear to be a git repository|does not exist/i;
const CORRUPTION_WORDS =
  /(?<= )(?:corrupt|inflate|packfile)|bad object|bad config|packed-refs|[Uu]nable to create '.*\.lock'|not a git repository: |too small|object file .* is empty|unable to read|missing \w+ object|did not send all necessary/;
/** Matches the start of an error line, up to any point outside quotes. Git quotes names that users choose, such as 'yarn.lock'. */
const UP_TO_UNQUOTED_TEXT = /^(?:error|fatal): (?:[^'\n]|(?<=\w)'|(?<!\w)'[^'\n]*')*?/;
export const CORRUPTION = new RegExp(`${UP_TO_UNQUOTED_TEXT.source}(?:${CORRUPTION_WORDS.source})`, 'm');
/** This line is left out of the output, because it quotes the credential helper's configuration. */
const HELPER_QUIT = /credential helper .* told us to quit/;
const PROGRESS = /^(?:remote: )?(?:[A-Z][\w ]+: +\d+|Total \d+|Cloning into)/;

/** A git command that failed. */
export class GitFailure extends LaunchFailure {
  /** Whether the local repository seems to be corrupt, as opposed to a problem at the remote. */
  isCorruption = false;
}

export function isCorruption(error: unknown): boolean {
  return error instanceof GitFailure && error.isCorruption;
}

/** Whether git failed for a reason that says nothing about the repository. */
export function isOutOfResources(stderr: string): boolean {
  return NO_SPACE.test(stderr) || /Too many open files|Cannot allocate memory|out of memory|cannot fork/i.test(stderr);
}

export interface FailureContext {
  /** Describes the command, such as "git fetch of https://…". */
  what: string;
  defaultErrorCode: FailureCode;
  isRemote: boolean;
  secrets: string[];
  /** Describes the source of managed tokens, for messages. */
  source?: string;
}

/** Classifies a failed git command, and returns a failure with the matching code and hint. */
export function gitFailure(
  { status, stderr }: CommandResult,
  { what, defaultErrorCode, isRemote, secrets, source }: FailureContext,
): GitFailure {
  const lines = withoutUser(mask(stderr, secrets))
    .split(/[\r\n]+/)
    .filter((line) => line.trim() !== '' && !PROGRESS.test(line) && !HELPER_QUIT.test(line));
  const output = lastLines(lines.join('\n'));
  if (status === 'missing') {
    return new GitFailure(defaultErrorCode, `git could not be started: ${output}`, {
      hint: "Install git 2.39 or later on the worker's PATH. `slipway up --restart` gives the embedded worker yours.",
    });
  }
  if (status === 'unstartable') {
    const hint = "Check the worker's limits on open files, processes and memory, and that the folder still exists.";
    return new GitFailure(defaultErrorCode, `git could not be run: ${output}`, { hint });
  }
  if (status === 'stalled') {
    const hint = "Check the remote and the network. `timing.gitStall` in the worker's configuration sets the limit.";
    return new GitFailure(defaultErrorCode, `${what} made no progress for too long, and was ended.`, { hint, output });
  }

  const reason = lines.find((line) => /^(?:fatal|error): /.test(line)) ?? lines.at(-1) ?? `it ended with ${status}`;
  const message = `${what} failed: ${shorten(reason.replace(/^(?:fatal|error): /, ''), 400)}`;
  if (lines.some((line) => NO_SPACE.test(line) && !line.startsWith('remote:')))
    return new GitFailure('DISK_FULL', message, { hint: DISK_HINT, output });
  const refusal = source === undefined ? undefined : findHelperRefusal(output);
  if (refusal !== undefined)
    return new GitFailure(refusal.code, `${what} failed: ${refusal.reason}`, { hint: refusal.hint, output });
  // A forge answers "not found" to a token that may not see the repository.
  if (source !== undefined && (AUTH_REFUSED.test(output) || /repository '.*' not found/.test(output))) {
    const hint = 'Check the address, and that the token has permission for this operation on that repository.';
    return new GitFailure('AUTH_FAILED', `${message.replace(/\.?$/, '.')} Tokens come from ${source}.`, {
      hint,
      output,
    });
  }
  if (isRemote && AUTH_REFUSED.test(output)) {
    const hint =
      "Check the address, and that the worker's user can fetch from it without a prompt: through a credential helper, or SSH with a known host key.";
    return new GitFailure('AUTH_FAILED', message, { hint, output });
  }
  const failure = new GitFailure(defaultErrorCode, message, { hint: hintFor(output, isRemote), output });
  failure.isCorruption = status === 'killed' || CORRUPTION.test(output);
  return failure;
}

function hintFor(output: string, isRemote: boolean): string {
  if (isRemote && UNREACHABLE.test(output))
    return "Check the address, and the worker's network, proxy and certificates.";
  if (isRemote && NO_REPOSITORY.test(output)) return "Check the address, and that the worker's credential may read it.";
  return "Git's output names the cause.";
}
