import { closeSync, openSync, writeSync } from 'node:fs';
import { messageOf } from '../contract/failure.ts';
import { serve } from './serve.ts';

const STDOUT = 1;

async function main([command, folder, socket]: string[]): Promise<void> {
  if (command !== 'supervise' || folder === undefined || socket === undefined) {
    throw new Error('usage: agentctl supervise FOLDER SOCKET');
  }
  await serve(folder, socket);
  // The end of the output tells the starter that the socket is ready. The freed descriptor must not be reused.
  closeSync(STDOUT);
  openSync('/dev/null', 'w');
}

main(process.argv.slice(2)).catch((error: unknown) => {
  writeSync(STDOUT, messageOf(error));
  process.exit(1);
});
