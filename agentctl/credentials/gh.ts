import { existsSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { isGithubCloud } from '../../contract/forge.ts';
import { shellWord } from '../../contract/text.ts';
import { findPrograms } from '../../system/find-program.ts';
import { requestCredential } from './request-credential.ts';

/** gh's flags whose value is free text, such as a comment's body. A URL in that text does not select a host. */
const TAKES_TEXT =
  /^(?:-[bFtnS]|--(?:body|title|notes|field|raw-field|homepage|comment|description|desc|subject|search|text))$/;
/** Flags that take free text in some gh commands, and no value in others. */
const MAY_TAKE_TEXT = /^-[cdfhm]$/;

/** Returns shell code for the `gh` shim to evaluate. It sets the path of the real gh, and a token for this one call. */
export async function ghSettings(args: string[]): Promise<string> {
  // Skip every shim, not only this launch's: a worker that was started inside another launch has that launch's shim on
  // its PATH.
  const isShim = (path: string) => existsSync(join(dirname(path), '../bash-env'));
  const gh = findPrograms('gh', process.env.PATH, process.cwd()).find((path) => !isShim(path));
  if (gh === undefined) throw new Error("gh is not installed, or not on the launch's PATH.");

  const { host, token } = await requestCredential({});
  const normalizeHost = (name: string) => name.toLowerCase().replace(/^api\.|:443$/g, '');
  const otherHost = hostsIn([...args, '--repo', process.env.GH_REPO ?? '']).find(
    (named) => normalizeHost(named) !== normalizeHost(host),
  );
  if (otherHost !== undefined) throw new Error(`The launch's token is for ${host}, and is not sent to ${otherHost}.`);
  const variable = isGithubCloud(host) ? 'GH_TOKEN' : 'GH_ENTERPRISE_TOKEN';
  return [
    'unset GH_TOKEN GITHUB_TOKEN GH_ENTERPRISE_TOKEN GITHUB_ENTERPRISE_TOKEN',
    `export GH_HOST=${shellWord(host)} ${variable}=${shellWord(token)}`,
    `slipway_gh=${shellWord(gh)}`,
  ].join('\n');
}

/**
 * The hosts that gh's arguments name. They must be checked, because gh sends an enterprise token to any host that a
 * flag or a URL names.
 */
function hostsIn(args: string[]): string[] {
  const words = args.flatMap(
    (arg) => /^(--hostname|--repo)=(.*)/s.exec(arg)?.slice(1) ?? /^(-R)(.+)/s.exec(arg)?.slice(1) ?? arg,
  );
  return words.flatMap((word, index) => {
    const previous = words[index - 1] ?? '';
    const isRepo = previous === '-R' || previous === '--repo';
    if (previous === '--hostname') return word;
    if (TAKES_TEXT.test(previous) || (MAY_TAKE_TEXT.test(previous) && !/\/(?:pull|issues)\/\d+/.test(word))) return [];
    return (
      (/^https?:\/\/([^/\s]+)\S*$/.exec(word) ?? (isRepo ? /^([^/]+)\/[^/]+\/[^/]+$/.exec(word) : null))?.[1] ?? []
    );
  });
}
