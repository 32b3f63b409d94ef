import { writeSync } from 'node:fs';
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
    // Imported here, because git starts agentctl for every credential, and the credential helper does not need these
    // modules.
    const [{ serve }, { keepHeapSmall }, { reportListening }] = await Promise.all([
      import('../supervisor/serve.ts'),
      import('../../system/heap.ts'),
      import('../../system/start-server.ts'),
    ]);
    await serve(first, second);
    keepHeapSmall();
    reportListening();
  } else throw new Error('usage: agentctl git-credential ACTION | gh-settings ARG… | supervise FOLDER SOCKET');
}

main().catch((error: unknown) => {
  if (command === 'supervise') writeSync(STDOUT, messageOf(error));
  else writeSync(STDERR, `${HELPER_PREFIX}${messageOf(error)}\n`);
  // `quit=1` stops git from trying the next credential helper, which it would do after a plain failure.
  if (command === 'git-credential' && args[0] === 'get') writeSync(STDOUT, 'quit=1\n');
  process.exit(1);
});
