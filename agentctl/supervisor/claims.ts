import { closeSync, existsSync, fsyncSync, openSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import type { ProcessName } from '../../contract/log.ts';
import { errorCode, writeDurablySync } from '../../system/files.ts';
import type { ProcessIdentity } from '../../system/process-table.ts';
import type { Exit } from '../protocol.ts';

export type Claims = ReturnType<typeof claimsIn>;

/** What agentctl keeps on disk about each process, so that none starts twice and no exit is forgotten. */
export function claimsIn(folder: string) {
  const path = (name: ProcessName, kind: 'claim' | 'leader' | 'exit') => join(folder, `${name}.${kind}`);
  const read = (file: string): unknown => {
    try {
      return JSON.parse(readFileSync(file, 'utf8'));
    } catch (error) {
      // A power cut can leave a file's name without its content.
      if (errorCode(error) === 'ENOENT' || error instanceof SyntaxError) return undefined;
      throw error;
    }
  };
  const write = (file: string, value: unknown) => {
    try {
      writeDurablySync(file, JSON.stringify(value));
    } catch {
      // On a full disk this agentctl still knows; only a later one would take the process for lost.
    }
  };
  const names = () =>
    (existsSync(folder) ? readdirSync(folder) : []).flatMap((file) =>
      file.endsWith('.claim') ? [file.replace('.claim', '') as ProcessName] : [],
    );

  return {
    names,
    /** True for exactly one caller, ever. */
    take(name: ProcessName): boolean {
      try {
        const descriptor = openSync(path(name, 'claim'), 'wx');
        fsyncSync(descriptor);
        closeSync(descriptor);
        return true;
      } catch (error) {
        if (errorCode(error) === 'EEXIST') return false;
        throw error;
      }
    },
    noteLeader(name: ProcessName, leader: ProcessIdentity) {
      write(path(name, 'leader'), leader);
    },
    noteExit(name: ProcessName, exit: Exit) {
      write(path(name, 'exit'), exit);
    },
    leaders: () => names().flatMap((name) => (read(path(name, 'leader')) as ProcessIdentity | undefined) ?? []),
    exitOf: (name: ProcessName) => (read(path(name, 'exit')) as Exit | undefined) ?? { kind: 'lost' as const },
  };
}
