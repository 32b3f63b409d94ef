import type { Duplex } from 'node:stream';
import type { Environment } from './home.ts';

export interface Command {
  argv: readonly [string, ...string[]];
  cwd?: string;
  /** The whole environment: nothing is inherited. */
  env: Environment;
  input?: string;
  /** `latin1` carries any bytes through unchanged, as file names need. Default: `utf8`. */
  encoding?: 'utf8' | 'latin1';
  /** Ends the command and its children. `run` then rejects with the signal's reason. */
  signal?: AbortSignal;
  /** Ends the command once it has printed nothing for this long. */
  stallMs?: number;
  onOutput?: (text: string) => void;
}

export interface CommandResult {
  /** `missing`: it could not be started. */
  status: number | 'missing' | 'stalled' | 'killed';
  stdout: string;
  stderr: string;
}

/** A part of a file. Default: all of it. */
export interface ByteRange {
  start?: number;
  maxBytes?: number;
  /** Waits until the file has something after `start`, or the signal aborts. */
  waitForGrowth?: boolean;
  signal?: AbortSignal;
}

export interface Content {
  size: number;
  bytes: AsyncIterable<Uint8Array>;
}

/** The place where a workspace is. Checkout and scripts reach it through this alone, whatever the executor. */
export interface Machine {
  /** What a process started there has, before Slipway takes anything away. */
  env(): Promise<Environment>;
  run(command: Command): Promise<CommandResult>;
  /** What is at a path, without following a link. */
  kindOf(path: string): Promise<'file' | 'folder' | 'link' | 'other' | undefined>;
  list(folder: string): Promise<string[] | undefined>;
  read(path: string): Promise<string | undefined>;
  download(path: string, span?: ByteRange): Promise<Content>;
  /** Writes a file, whole or not at all, and the folders above it. */
  upload(path: string, content: Content): Promise<void>;
  /** The path with every link resolved, or undefined where it leads nowhere. */
  realPath(path: string): Promise<string | undefined>;
  /** The program that a name stands for on a PATH. */
  findProgram(name: string, path: string): Promise<string | undefined>;
  /** Makes a new, empty folder that only this user can read. */
  makeTemporaryFolder(): Promise<string>;
  /** Makes the folders above it too. */
  write(path: string, text: string): Promise<void>;
  makeFolder(path: string): Promise<void>;
  /** Copies a file or a folder with its times, by reflink where the file system can. Never a hard link. */
  copy(from: string, to: string): Promise<void>;
  move(from: string, to: string): Promise<void>;
  remove(path: string): Promise<void>;
  /** A stream to the agentctl that keeps its state in `folder`, which is started if it is not running. */
  connectToAgentctl(folder: string, env: Environment): Promise<Duplex>;
}
