import { once } from 'node:events';
import { closeSync, openSync, writeSync } from 'node:fs';
import { Socket } from 'node:net';
import { makeFifos } from '../fifo.ts';
import { gatePipes } from '../protocol.ts';

export type Gate = ReturnType<typeof makeGate>;

/** Where a prepare script waits. Both pipes stay open here, so the script reads an end only if agentctl has died. */
export function makeGate(folder: string) {
  const paths = gatePipes(folder);
  makeFifos([paths.reached, paths.opened]);
  const reached = new Socket({ fd: openSync(paths.reached, 'r+'), writable: false });
  const opened = openSync(paths.opened, 'r+');
  let isWaiting = true;
  return {
    reached: once(reached, 'data'),
    /** Returns whether this call was the one to open it. */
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
