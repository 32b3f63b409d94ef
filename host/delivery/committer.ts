import { chmod } from 'node:fs/promises';
import { basename, join } from 'node:path';
import { LaunchFailure, messageOf } from '../../contract/failure.ts';
import type { FailureCode } from '../../contract/failure-codes.ts';
import { shellWord } from '../../contract/text.ts';
import type { Environment } from '../../system/home.ts';
import { settleAll } from '../../system/promises.ts';
import type { ConfigEntry } from '../env/git-config.ts';
import { identityEnvironment } from '../git/settings.ts';
import type { RunState } from '../records/run-state.ts';
import type { Scratch } from './scratch.ts';
import { lacksSettingDigests } from './setting-digests.ts';
import { readUserSettings, SIGNING_KEYS, type UserSettings } from './user-settings.ts';

/** Makes commits as the user's own git would: with the user's identity, and signed if the user's git signs. */
export interface Committer {
  /** Undefined if the user's git has no identity. Commits are then made as Slipway. */
  identity: Environment | undefined;
  isSigning: boolean;
  /** `author` holds git's variables for an author other than the user. */
  commit: (tree: string, parents: string[], message: string, author?: Environment) => Promise<string>;
}

export interface CommitterOptions {
  state: RunState;
  /** The checkout whose identity and signing settings apply, if there is one. */
  checkout: string | undefined;
  /** Settings of the scratch repository, such as its remote. */
  base?: ConfigEntry[];
  /** Whether the commits must be signed. Otherwise they are signed if the settings say so, and signing works. */
  mustSign: boolean;
  /** The code of the failure if they cannot be. */
  errorCode: FailureCode;
  signal: AbortSignal;
  warn: (warning: string) => void;
}

/** A signer that has not answered by then is waiting for a person. */
const SIGN_TIMEOUT_MS = 30_000;

export async function createCommitter(scratch: Scratch, options: CommitterOptions): Promise<Committer> {
  const { checkout, base, mustSign, signal, warn } = options;
  const signingCheckout = lacksSettingDigests(options.state) ? undefined : checkout;
  const settings = await readUserSettings(scratch, { checkout: signingCheckout, keys: SIGNING_KEYS, base });
  const identify = (role: 'AUTHOR' | 'COMMITTER') =>
    scratch.git.user(checkout ?? scratch.gitDir, role, checkout ? [] : base);
  const [author, committer] = await settleAll([identify('AUTHOR'), identify('COMMITTER')]);
  const identity = author && {
    ...identityEnvironment(committer ?? author),
    ...{ GIT_AUTHOR_NAME: author.name, GIT_AUTHOR_EMAIL: author.email },
  };
  const isSigning = mustSign || /^(?:true|yes|on|1)$/i.test(settings.get('commit.gpgsign') ?? '');
  let canSign = isSigning;

  const commit: Committer['commit'] = async (tree, parents, message, otherAuthor) => {
    const args = ['commit-tree', ...parents.flatMap((parent) => ['-p', parent]), tree];
    const call = { input: `${message.trimEnd()}\n`, env: { ...identity, ...otherAuthor } };
    if (!canSign) return scratch.repository.run(args, call);
    const timeout = AbortSignal.timeout(SIGN_TIMEOUT_MS);
    try {
      const config = { ...(await withoutPinentry(scratch, settings)), 'i18n.commitEncoding': 'UTF-8' };
      return await settings.repository.runWithHostConfig([...args, '-S'], {
        ...call,
        config,
        signal: AbortSignal.any([signal, timeout]),
      });
    } catch (error) {
      signal.throwIfAborted();
      const reason = timeout.aborted
        ? `the signing program did not answer within ${SIGN_TIMEOUT_MS / 1000} s.`
        : messageOf(error);
      const hint = "Signing must work for the worker's user without a prompt: unlock the key in its agent first.";
      const output = error instanceof LaunchFailure ? error.output : undefined;
      if (mustSign)
        throw new LaunchFailure(options.errorCode, `The commit could not be signed: ${reason}`, { hint, output });
      warn(`The commit is not signed, although commit.gpgSign is set: ${reason.replace(/\.?$/, '.')} ${hint}`);
      canSign = false;
      return scratch.repository.run(args, call);
    }
  };
  return { identity, isSigning, commit };
}

/** GnuPG's agent would open a passphrase dialog. Git has no setting for GnuPG's options, so a script adds them. */
async function withoutPinentry({ machine, gitDir }: Scratch, settings: UserSettings): Promise<Record<string, string>> {
  const format = settings.get('gpg.format') ?? 'openpgp';
  const fallback = format === 'openpgp' ? (settings.get('gpg.program') ?? 'gpg') : format === 'x509' ? 'gpgsm' : '';
  const program = settings.get(`gpg.${format}.program`) ?? fallback;
  if (!/^gpg(?:2|sm)?$/.test(basename(program))) return {};
  const script = join(gitDir, 'sign-without-prompt');
  await machine.write(script, `#!/bin/sh\nexec ${shellWord(program)} --batch --pinentry-mode=error "$@"\n`);
  await chmod(script, 0o700);
  return { [`gpg.${format}.program`]: script };
}
