import { existsSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { isGithubCloud } from '../../contract/forge.ts';
import { shellWord } from '../../contract/text.ts';
import { findPrograms } from '../../system/find-program.ts';
import { redeem } from './request-credential.ts';

/** After these an address is text, such as a comment's body. */
const TAKES_TEXT =
  /^(?:-[bFtnS]|--(?:body|title|notes|field|raw-field|homepage|comment|description|desc|subject|search|text))$/;
/** These take text in one command, and nothing in another. */
const MAY_TAKE_TEXT = /^-[cdfhm]$/;

/** Shell code for the shim: where the real gh is, and a token for this one call. */
export async function ghSettings(args: string[]): Promise<string> {
  // A worker that was started inside a launch has that launch's shim on its PATH too.
  const isShim = (path: string) => existsSync(join(dirname(path), '../bash-env'));
  const gh = findPrograms('gh', process.env.PATH, process.cwd()).find((path) => !isShim(path));
  if (gh === undefined) throw new Error("gh is not installed, or not on the launch's PATH.");

  const { host, token } = await redeem({});
  const plain = (name: string) => name.toLowerCase().replace(/^api\.|:443$/g, '');
  const other = hostsIn([...args, '--repo', process.env.GH_REPO ?? '']).find((named) => plain(named) !== plain(host));
  if (other !== undefined) throw new Error(`The launch's token is for ${host}, and is not sent to ${other}.`);
  const variable = isGithubCloud(host) ? 'GH_TOKEN' : 'GH_ENTERPRISE_TOKEN';
  return [
    'unset GH_TOKEN GITHUB_TOKEN GH_ENTERPRISE_TOKEN GITHUB_ENTERPRISE_TOKEN',
    `export GH_HOST=${shellWord(host)} ${variable}=${shellWord(token)}`,
    `slipway_gh=${shellWord(gh)}`,
  ].join('\n');
}

/** gh sends an enterprise token to any host that a flag or an address names. */
function hostsIn(args: string[]): string[] {
  const words = args.flatMap(
    (arg) => /^(--hostname|--repo)=(.*)/s.exec(arg)?.slice(1) ?? /^(-R)(.+)/s.exec(arg)?.slice(1) ?? arg,
  );
  return words.flatMap((word, index) => {
    const before = words[index - 1] ?? '';
    const isRepo = before === '-R' || before === '--repo';
    if (before === '--hostname') return word;
    if (TAKES_TEXT.test(before) || (MAY_TAKE_TEXT.test(before) && !/\/(?:pull|issues)\/\d+/.test(word))) return [];
    return (
      (/^https?:\/\/([^/\s]+)\S*$/.exec(word) ?? (isRepo ? /^([^/]+)\/[^/]+\/[^/]+$/.exec(word) : null))?.[1] ?? []
    );
  });
}
