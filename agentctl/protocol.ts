// The messages between a worker and agentctl. A new worker may talk to an older agentctl that is still running, so
// method names and message keys must never change.
import type { Question } from '../contract/activity.ts';
import type { Format } from '../contract/agent-definition.ts';
import type { Permissions } from '../contract/agent-request.ts';
import type { Size } from '../contract/frames.ts';
import type { LogMark, ProcessName } from '../contract/log.ts';
import type { AgentResult } from '../contract/result.ts';

/**
 * The two named pipes of the gate, where a prepare script waits while the worker verifies the commit. The script writes
 * a line to `reached`, and then reads a line from `opened`.
 */
export function gatePipes(folder: string) {
  return { reached: `${folder}/gate.reached`, opened: `${folder}/gate.opened` };
}

/** A file that agentctl keeps in its folder for each process. supervisor/claims.ts explains the kinds. */
export function processFile(folder: string, name: ProcessName, kind: 'claim' | 'leader' | 'exit'): string {
  return `${folder}/${name}.${kind}`;
}

/** The environment variable that identifies all processes of one agentctl, even those that have detached. */
export const MARKER = 'SLIPWAY_RUN';

/** How to start a script or the agent. */
export interface ProcessSpec {
  name: ProcessName;
  argv: string[];
  cwd: string;
  env: Record<string, string | undefined>;
  /** The path of the log that the process's output is appended to. */
  log: string;
  /** The most that the process may add to the log. A worker of the first release does not send it. */
  maxLogBytes?: number;
  /** Values that are masked in that output. */
  secrets: string[];
  /** Whether the process is a prepare script that waits at the gate. See `gatePipes`. */
  hasGate: boolean;
  timeoutMs?: number;
  /** How long the process may print nothing. */
  idleMs?: number;
  /** Written to the log before the process's output. */
  begins?: LogMark;
  /** The time between SIGTERM and SIGKILL. */
  graceMs: number;
  /** How to talk to the agent. If absent, the process has no stdin, and its output is logged without being parsed. */
  agent?: HeadlessTurn | AcpTurn | { kind: 'terminal' };
}

export interface HeadlessTurn {
  kind: 'headless';
  format: Exclude<Format, 'acp'>;
  input?: string;
  /** Whether stdin stays open, for the answers to Claude Code's requests for permission. */
  asks?: boolean;
}

export interface AcpTurn {
  kind: 'acp';
  prompt: string;
  session?: string;
  model?: string;
  permissions: Permissions;
  /** In the protocol's own form. Their tools are allowed, whatever `permissions` says. */
  mcpServers?: AcpMcpServer[];
}

interface NamedValue {
  name: string;
  value: string;
}

export type AcpMcpServer = { name: string } & (
  { command: string; args: string[]; env: NamedValue[] } | { type: 'http'; url: string; headers: NamedValue[] }
);

/** What an agent reported about its turn, in its stream of events. */
export interface AgentReport extends Pick<AgentResult, 'message' | 'usage' | 'costUsd' | 'session' | 'denied'> {
  /** Whether the stream reported the end of the turn. */
  isFinished: boolean;
  /** True if the agent could not resume the given session, and started a new one. */
  isAnew?: boolean;
  /** `status` is the HTTP status from the model's API, or 0 if there is none. */
  error?: { message: string; status: number };
  /** The last lines of the agent's stderr. */
  complaint: string;
}

export interface Exited {
  kind: 'exited';
  exitCode?: number;
  signal?: string;
  timedOut: boolean;
  /** Set if agentctl ended the agent for one of these reasons. */
  endedFor?: 'idleness' | 'interruption';
  output: string;
  report?: AgentReport;
  /** For an agent in a terminal: its last output with the escape sequences, and the terminal's size. */
  screen?: Size & { output: string };
}

/** `question` is the oldest one that is open. */
export interface QuestionChange {
  question?: Question;
  hasEnded?: boolean;
}

export type Exit =
  | Exited
  | { kind: 'unstartable'; code: string }
  /**
   * The agentctl that started the process has died. How the process ended is unknown, and it is never started again.
   */
  | { kind: 'lost' };

/**
 * The methods that a worker calls on agentctl. Each is idempotent, so the same worker or its successor can repeat a
 * call.
 */
export interface Supervisor {
  /** Starts the process, unless it was started before. Returns its exit if it has already ended. */
  start(spec: ProcessSpec): Promise<Exit | { kind: 'running' }>;
  /** Waits until the prepare script reaches the gate, or exits. */
  awaitGate(call: { name: ProcessName }): Promise<Exit | { kind: 'gated' }>;
  /**
   * Sends a line to the script that waits at the gate. Its further output is logged as `setup`, and `timeoutMs` is its
   * new deadline.
   */
  openGate(call: { name: ProcessName; line: string; timeoutMs: number }): Promise<null>;
  awaitExit(call: { name: ProcessName }): Promise<Exit>;
  /**
   * Installs git's credential helper and the shims. While no worker is connected, a helper waits up to `waitMs` for
   * one.
   */
  equip(call: { waitMs: number }): Promise<CredentialHelperPaths>;
  /** Kills the agent and what it has started, and leaves the processes of setup running. */
  endAgent(call: { graceMs: number }): Promise<Stopped>;
  /** Waits until a question other than `known` is the oldest, `known` is withdrawn, or the agent has exited. */
  awaitQuestion(call: { known?: string }): Promise<QuestionChange>;
  /** The running agent's session, once the model has responded in it, and the tokens that were relayed so far. */
  inspect(call: object): Promise<{ session?: string; tokens: string[] }>;
  /** Does nothing unless that question is open. */
  answerQuestion(call: { question: string; approved: boolean }): Promise<null>;
  /** Kills every process of the run. */
  stop(call: { graceMs: number }): Promise<Stopped>;
}

export interface Stopped {
  exits: Partial<Record<ProcessName, Exit>>;
  /** The pids of the processes that survived SIGKILL. */
  survivors: number[];
  /**
   * The tokens that the run's processes received. The worker may not know them all, because an earlier worker may have
   * issued some.
   */
  tokens: string[];
}

/**
 * The methods that agentctl calls on the worker. The worker identifies the launch by the connection, and trusts nothing
 * in the request.
 */
export interface Broker {
  credential(request: CredentialRequest): Promise<Credential | Refusal>;
}

/** `url` is absent if the request comes from `gh`. `rejected` is a token that the forge has just rejected. */
export interface CredentialRequest {
  url?: string;
  rejected?: string;
}

export interface Credential {
  host: string;
  username: string;
  token: string;
}

/** The worker gives no credential. `refusal` says why. */
export interface Refusal {
  refusal: string;
}

/** The prefix of the credential helper's messages, which tells them apart from git's own on stderr. */
export const HELPER_PREFIX = 'slipway: ';

/** The paths of the files that agentctl installs for managed credentials. None of the files contains a secret. */
export interface CredentialHelperPaths {
  /** A script that runs agentctl, and does not depend on PATH. */
  agentctl: string;
  /** The path of agentctl's socket, on which the helpers request credentials. */
  lease: string;
  /** The folder that contains the `agentctl` and `gh` shims. */
  shims: string;
  /** The startup file for a non-interactive bash, as BASH_ENV. */
  bashEnv: string;
  /** The startup file for an interactive bash. */
  bashrc: string;
  /** An empty folder for gh's settings. */
  ghConfig: string;
}

/** Shell code that puts the shim folder first on PATH, and removes any other occurrence of it. */
export const REPAIR_PATH =
  'if [ -n "${SLIPWAY_SHIMS-}" ]; then slipway_path=:${PATH-}:; ' +
  'while case $slipway_path in *:"$SLIPWAY_SHIMS":*) true;; *) false;; esac; do ' +
  'slipway_path=${slipway_path%%:"$SLIPWAY_SHIMS":*}:${slipway_path#*:"$SLIPWAY_SHIMS":}; done; ' +
  '[ "$slipway_path" != :: ] || slipway_path=:; export PATH="$SLIPWAY_SHIMS${slipway_path%:}"; unset slipway_path; fi';

/**
 * The first message on a connection that carries one command's input and output, as the frames of contract/frames.ts.
 */
export interface OpenCommandMessage {
  /** The command to start, or `attach` with the caller's terminal size to attach to the agent's terminal. */
  open: CommandSpec | { attach: Size };
}

export interface CommandSpec extends Pick<ProcessSpec, 'argv' | 'cwd' | 'env' | 'graceMs'> {
  /** If present, the command runs in a terminal of this size. */
  size?: Size;
  /** True if this agentctl runs nothing else. All processes that the command started are then killed when it ends. */
  isAlone: boolean;
}

/**
 * The settings of the protocol between a worker and the bridge on a remote machine: HTTP/2, with one request for each
 * `Machine` call.
 */
export const BRIDGE = {
  /** The prefix of each line that the bridge prints before it switches to HTTP/2. */
  prefix: 'slipway-bridge:',
  /** The header with a call's arguments, for calls whose body is raw bytes. */
  arguments: 'slipway-arguments',
  /** The header with the size of a download. */
  size: 'slipway-size',
  /** Large flow-control windows keep the throughput high on a connection with high latency. */
  http2: { settings: { initialWindowSize: 2 * 1024 * 1024, maxFrameSize: 64 * 1024 }, maxSessionMemory: 512 },
  sessionWindow: 16 * 1024 * 1024,
  /** A connection that receives nothing for this long counts as broken. */
  silenceMs: 45_000,
};

/** The first message that the bridge prints. */
export interface Hello {
  /** Slipway's folder on that machine. */
  root: string;
  env: Record<string, string | undefined>;
}

/**
 * `ByteRange` as the bridge receives it. A worker may send out the bridge of a newer version that was installed over
 * it, so these keys keep their names, as does the method `reachAgentctl`, which is `Machine.connectToAgentctl`.
 */
export interface BridgeRange {
  start?: number;
  most?: number;
  waits?: boolean;
}

export type BridgeReply = { output: string } | { done: unknown } | { error: string; code?: string };
