import { once } from 'node:events';
import { closeSync, openSync, writeSync } from 'node:fs';
import { Socket } from 'node:net';
import { makeFifos } from '../fifo.ts';
import { gatePipes } from '../protocol.ts';

/**
 * Creates the gate: two named pipes at which a prepare script waits while the worker verifies the commit. agentctl
 * keeps both pipes open, so the script reads end-of-file only if agentctl has died.
 */
export function makeGate(folder: string) {
  const paths = gatePipes(folder);
  makeFifos([paths.reached, paths.opened]);
  const reached = new Socket({ fd: openSync(paths.reached, 'r+'), writable: false });
  const opened = openSync(paths.opened, 'r+');
  let isWaiting = true;
  return {
    reached: once(reached, 'data'),
    /** Lets the script continue. Returns false if the gate was already opened or closed. */
    open(line: string): boolean {
      if (!isWaiting) return false;
      isWaiting = false;
      writeSync(opened, `${line}\n`);
      return true;
    },
    close() {
      isWaiting = false;
      reached.destroy();
      closeSync(opened);
    },
  };
}
