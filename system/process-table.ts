import { execFileSync } from 'node:child_process';
import { readdirSync, readFileSync, readlinkSync } from 'node:fs';
import { errorCode } from './files.ts';

/** Identifies a process by its pid together with its start time, because pids are reused. */
export interface ProcessIdentity {
  pid: number;
  boot: string;
  started: number;
}

export interface LiveProcess extends ProcessIdentity {
  parent: number;
  group: number;
  /** Whether the process was started with this `NAME=value` in its environment. */
  has(variable: string): boolean;
  /** Whether the process has this file open on descriptor `MARK_DESCRIPTOR`. Always false except on Linux. */
  holds(path: string): boolean;
}

/** The descriptor on which children inherit the marker file. It is higher than any that a shell script can name. */
export const MARK_DESCRIPTOR = 61;

const readTable = process.platform === 'linux' ? readProc : readPs;

/** Lists the processes of this machine, or only the process with `pid`. Leaves out zombies. */
export function liveProcesses(pid?: number): LiveProcess[] {
  return readTable(pid);
}

export function identify(pid: number): ProcessIdentity | undefined {
  return firstIdentity(liveProcesses(pid));
}

/**
 * Like `identify`, but also finds a child that has exited and is not reaped yet, because its process group may still be
 * running.
 */
export function identifyChild(pid: number): ProcessIdentity | undefined {
  return firstIdentity(readTable(pid, true));
}

function firstIdentity([found]: LiveProcess[]): ProcessIdentity | undefined {
  return found && { pid: found.pid, boot: found.boot, started: found.started };
}

export function identifySelf(): ProcessIdentity {
  const self = identify(process.pid);
  if (!self) throw new Error("This process is missing from the system's process table.");
  return self;
}

export function isAlive(known: ProcessIdentity): boolean {
  const found = identify(known.pid);
  return found?.started === known.started && found.boot === known.boot;
}

function readProc(onlyPid?: number, withZombies = false): LiveProcess[] {
  const boot = readFileSync('/proc/sys/kernel/random/boot_id', 'utf8').trim();
  const pids = onlyPid === undefined ? readdirSync('/proc').map(Number).filter(Number.isInteger) : [onlyPid];
  return pids.flatMap((pid) => {
    const stat = readProcFile(pid, 'stat');
    // The fields follow the command's name, which is in parentheses and may contain any character.
    const fields = stat.slice(stat.lastIndexOf(')') + 2).split(' ');
    if (stat === '' || (fields[0] === 'Z' && !withZombies) || fields[0] === 'X') return [];
    const has = (variable: string) => readProcFile(pid, 'environ').split('\0').includes(variable);
    const holds = (path: string) => readProcFile(pid, `fd/${MARK_DESCRIPTOR}`, readlinkSync) === path;
    return [
      { pid, boot, started: Number(fields[19]), parent: Number(fields[1]), group: Number(fields[2]), has, holds },
    ];
  });
}

function readProcFile(
  pid: number,
  name: string,
  read: (path: string, encoding: 'utf8') => string = readFileSync,
): string {
  try {
    return read(`/proc/${pid}/${name}`, 'utf8');
  } catch (error) {
    // A lack of descriptors or memory says nothing about the process, which must not be taken for dead.
    if (['EMFILE', 'ENFILE', 'ENOMEM'].includes(errorCode(error) ?? '')) throw error;
    // The process has just exited, or belongs to another user.
    return '';
  }
}

/**
 * Reads the process table with `ps`, for macOS, which has no /proc. `ps` gives start times as dates, so no boot id is
 * needed.
 */
export function readPs(onlyPid?: number, withZombies = false): LiveProcess[] {
  const table = execFileSync('/bin/ps', ['axeww', '-o', 'pid=,ppid=,pgid=,stat=,lstart=,command='], {
    encoding: 'utf8',
    env: { LC_ALL: 'C', TZ: 'UTC' },
    maxBuffer: Infinity,
  });
  return table.split('\n').flatMap((line) => {
    const [pid, parent, group, state, ...words] = line.trim().split(/\s+/);
    if (state === undefined || (state.startsWith('Z') && !withZombies)) return [];
    if (onlyPid !== undefined && Number(pid) !== onlyPid) return [];
    const started = Date.parse(`${words.slice(0, 5).join(' ')} UTC`);
    const has = (variable: string) => words.includes(variable);
    return [
      { pid: Number(pid), boot: '', started, parent: Number(parent), group: Number(group), has, holds: () => false },
    ];
  });
}
