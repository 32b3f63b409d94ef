import { execFileSync } from 'node:child_process';
import { readdirSync, readFileSync, readlinkSync } from 'node:fs';

/** Process ids are reused, so a process is known by its id together with when it started. */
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
  /** Whether it has this file open as `MARK_DESCRIPTOR`. Only Linux can tell. */
  holds(path: string): boolean;
}

/** Above the descriptors that shell scripts can name. */
export const MARK_DESCRIPTOR = 61;

const readTable = process.platform === 'linux' ? readProc : askPs;

/** The live processes of this machine, or the one with `pid`. Zombies are not live. */
export function liveProcesses(pid?: number): LiveProcess[] {
  return readTable(pid);
}

export function identify(pid: number): ProcessIdentity | undefined {
  return identityIn(liveProcesses(pid));
}

/** Also one that has exited already, until it is reaped: its group may live on. */
export function identifyChild(pid: number): ProcessIdentity | undefined {
  return identityIn(readTable(pid, true));
}

function identityIn([found]: LiveProcess[]): ProcessIdentity | undefined {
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

function readProc(only?: number, withZombies = false): LiveProcess[] {
  const boot = readFileSync('/proc/sys/kernel/random/boot_id', 'utf8').trim();
  const pids = only === undefined ? readdirSync('/proc').map(Number).filter(Number.isInteger) : [only];
  return pids.flatMap((pid) => {
    const stat = readProcFile(pid, 'stat');
    // The command's name comes first, in parentheses, and may hold anything.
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
  } catch {
    // It has just ended, or belongs to another user.
    return '';
  }
}

/** For macOS, which has no /proc. Its start times are dates, so they need no boot id. */
export function askPs(only?: number, withZombies = false): LiveProcess[] {
  const table = execFileSync('/bin/ps', ['axeww', '-o', 'pid=,ppid=,pgid=,stat=,lstart=,command='], {
    encoding: 'utf8',
    env: { LC_ALL: 'C', TZ: 'UTC' },
    maxBuffer: Infinity,
  });
  return table.split('\n').flatMap((line) => {
    const [pid, parent, group, state, ...words] = line.trim().split(/\s+/);
    if (state === undefined || (state.startsWith('Z') && !withZombies)) return [];
    if (only !== undefined && Number(pid) !== only) return [];
    const started = Date.parse(`${words.slice(0, 5).join(' ')} UTC`);
    const has = (variable: string) => words.includes(variable);
    return [
      { pid: Number(pid), boot: '', started, parent: Number(parent), group: Number(group), has, holds: () => false },
    ];
  });
}
