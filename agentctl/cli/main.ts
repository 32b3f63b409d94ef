import { closeSync, openSync, writeSync } from 'node:fs';
import { messageOf } from '../../contract/failure.ts';
import { ghSettings } from '../credentials/gh.ts';
import { gitCredential } from '../credentials/git-helper.ts';
import { HELPER_PREFIX } from '../protocol.ts';

const [STDOUT, STDERR] = [1, 2];
const [command, ...args] = process.argv.slice(2);

async function main(): Promise<void> {
  const [first, second] = args;
  if (command === 'git-credential') writeSync(STDOUT, await gitCredential(first, process.stdin.setEncoding('utf8')));
  else if (command === 'gh-settings') writeSync(STDOUT, await ghSettings(args));
  else if (command === 'supervise' && first !== undefined && second !== undefined) {
    // Git starts the helper for each credential, which has no use for these.
    const [{ serve }, { keepHeapSmall }] = await Promise.all([import('../supervisor/serve.ts'), import('../heap.ts')]);
    await serve(first, second);
    keepHeapSmall();
    // The end of the output tells the starter that the socket is ready. The freed descriptor must not be reused.
    closeSync(STDOUT);
    openSync('/dev/null', 'w');
  } else throw new Error('usage: agentctl git-credential ACTION | gh-settings ARG… | supervise FOLDER SOCKET');
}

main().catch((error: unknown) => {
  if (command === 'supervise') writeSync(STDOUT, messageOf(error));
  else writeSync(STDERR, `${HELPER_PREFIX}${messageOf(error)}\n`);
  // After a helper that only fails, git would go on to another.
  if (command === 'git-credential' && args[0] === 'get') writeSync(STDOUT, 'quit=1\n');
  process.exit(1);
});
