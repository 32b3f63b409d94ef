import type { Duplex } from 'node:stream';
import type { Environment } from './home.ts';

export interface Command {
  argv: readonly [string, ...string[]];
  cwd?: string;
  /** The whole environment: nothing is inherited. */
  env: Environment;
  /**
   * Text for the command's stdin.
   * @default no stdin
   */
  input?: string;
  /** The path of a file to use as the command's stdin, in place of `input`. */
  inputFile?: string;
  /**
   * The encoding of stdin and stdout. `latin1` passes any bytes through unchanged, which file names need.
   * @default 'utf8'
   */
  encoding?: 'utf8' | 'latin1';
  /** Kills the command and its children when it aborts. `run` then rejects with the signal's reason. */
  signal?: AbortSignal;
  /**
   * Kills the command once it has printed nothing for this long.
   * @default no limit
   */
  stallMs?: number;
  onOutput?: (text: string) => void;
  /**
   * The command is a server that outlives its caller. `run` resolves with status 0 once the command has closed its stdout.
   * @default false
   */
  isServer?: boolean;
}

export interface CommandResult {
  /**
   * The exit code, or why there is none: `missing` if the program was not found, `unstartable` if it could not be
   * started for another reason, `stalled` if it exceeded `stallMs`, and `killed` if a signal ended it.
   */
  status: number | 'missing' | 'unstartable' | 'stalled' | 'killed';
  stdout: string;
  stderr: string;
}

/** A part of a file. By default, the whole file. */
export interface ByteRange {
  start?: number;
  maxBytes?: number;
  /** Waits until the file has data after `start`, or until the signal aborts. */
  waitForGrowth?: boolean;
  signal?: AbortSignal;
}

export interface Content {
  size: number;
  bytes: AsyncIterable<Uint8Array>;
}

/** The machine that a workspace is on. The checkout and the scripts use only this interface, whatever the executor. */
export interface Machine {
  /** The environment that a process on this machine inherits, before Slipway removes any variables. */
  env(): Promise<Environment>;
  run(command: Command): Promise<CommandResult>;
  /** The type of the file at a path, or undefined if there is none. Does not follow a symbolic link. */
  kindOf(path: string): Promise<'file' | 'folder' | 'link' | 'other' | undefined>;
  /** The size of each file, or 0 if it is gone. The names are relative to `folder`, as bytes in latin1 strings. */
  sizesOf(folder: string, names: string[]): Promise<number[]>;
  list(folder: string): Promise<string[] | undefined>;
  read(path: string): Promise<string | undefined>;
  download(path: string, span?: ByteRange): Promise<Content>;
  /** Writes a file atomically, and creates its parent folders. */
  upload(path: string, content: Content): Promise<void>;
  /** The path with all symbolic links resolved, or undefined if the target does not exist. */
  realPath(path: string): Promise<string | undefined>;
  /** The first executable with this name on the PATH `path`. */
  findProgram(name: string, path: string): Promise<string | undefined>;
  /** Makes a new, empty folder that only this user can read. */
  makeTemporaryFolder(): Promise<string>;
  /** Writes a text file, and creates its parent folders. */
  write(path: string, text: string): Promise<void>;
  makeFolder(path: string): Promise<void>;
  /**
   * Copies a file or a folder, and keeps the timestamps. Uses reflinks if the file system has them, and never hard
   * links.
   */
  copy(from: string, to: string): Promise<void>;
  move(from: string, to: string): Promise<void>;
  remove(path: string): Promise<void>;
  /** Connects to the agentctl that keeps its state in `folder`. Starts that agentctl first if it is not running. */
  connectToAgentctl(folder: string, env: Environment): Promise<Duplex>;
}

/** A reader of the file sees its old text or the new one, and never a part. */
export async function writeAtomically(machine: Machine, path: string, text: string): Promise<void> {
  await machine.write(`${path}.new`, text);
  await machine.move(`${path}.new`, path);
}
