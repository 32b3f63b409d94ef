import { existsSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import type { ProcessName } from '../../contract/log.ts';
import { errorCode, syncFolderSync, writeDurablySync } from '../../system/files.ts';
import type { ProcessIdentity } from '../../system/process-table.ts';
import { processFile, type Exit } from '../protocol.ts';

export type Claims = ReturnType<typeof openClaims>;

/**
 * The files that agentctl keeps for each process, so that no process starts twice and no exit is lost. `NAME.claim`
 * says that the process was started, `NAME.leader` identifies its process group, and `NAME.exit` says how it ended.
 */
export function openClaims(folder: string) {
  const path = (name: ProcessName, kind: 'claim' | 'leader' | 'exit') => processFile(folder, name, kind);
  const read = (file: string): unknown => {
    try {
      return JSON.parse(readFileSync(file, 'utf8'));
    } catch (error) {
      // After a power failure, a file can exist without its content.
      if (errorCode(error) === 'ENOENT' || error instanceof SyntaxError) return undefined;
      throw error;
    }
  };
  const write = (file: string, value: unknown) => {
    try {
      writeDurablySync(file, JSON.stringify(value));
    } catch {
      // The disk may be full. This agentctl still has the value in memory; only a later one would report the process as
      // lost.
    }
  };
  const names = () =>
    (existsSync(folder) ? readdirSync(folder) : []).flatMap((file) =>
      file.endsWith('.claim') ? [file.replace('.claim', '') as ProcessName] : [],
    );

  return {
    names,
    /** Claims the right to start a process. Returns true for exactly one call, even across restarts of agentctl. */
    take(name: ProcessName): boolean {
      try {
        writeFileSync(path(name, 'claim'), '', { flag: 'wx' });
        syncFolderSync(folder);
        return true;
      } catch (error) {
        if (errorCode(error) === 'EEXIST') return false;
        throw error;
      }
    },
    saveLeader(name: ProcessName, leader: ProcessIdentity) {
      write(path(name, 'leader'), leader);
    },
    saveExit(name: ProcessName, exit: Exit) {
      write(path(name, 'exit'), exit);
    },
    leaders: (of = names()) => of.flatMap((name) => (read(path(name, 'leader')) as ProcessIdentity | undefined) ?? []),
    readExit: (name: ProcessName) => (read(path(name, 'exit')) as Exit | undefined) ?? { kind: 'lost' as const },
  };
}
