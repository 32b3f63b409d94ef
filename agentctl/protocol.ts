import type { Format } from '../contract/agent-definition.ts';
import type { Size } from '../contract/frames.ts';
import type { ProcessName } from '../contract/log.ts';
import type { Permissions } from '../contract/request.ts';
import type { AgentResult } from '../contract/result.ts';

/** A prepare script writes a line to one named pipe when it has reached its gate, and then reads from the other. */
export function gatePipes(folder: string) {
  return { reached: `${folder}/gate.reached`, opened: `${folder}/gate.opened` };
}

/** The variable that marks every process of one agentctl, however it detaches. */
export const MARKER = 'SLIPWAY_RUN';

export interface ProcessSpec {
  name: ProcessName;
  argv: string[];
  cwd: string;
  env: Record<string, string | undefined>;
  /** The file that its output is appended to. */
  log: string;
  /** Values that are masked in that output. */
  secrets: string[];
  hasGate: boolean;
  timeoutMs?: number;
  /** How long a process has between TERM and KILL. */
  graceMs: number;
  /** Default: it has no input, and its output is logged as it is. */
  agent?: HeadlessTurn | AcpTurn | { kind: 'terminal' };
}

export interface HeadlessTurn {
  kind: 'headless';
  format: Exclude<Format, 'acp'>;
  input?: string;
}

export interface AcpTurn {
  kind: 'acp';
  prompt: string;
  session?: string;
  model?: string;
  permissions: Permissions;
}

/** What an agent's stream said of its turn. */
export interface AgentReport extends Pick<AgentResult, 'message' | 'usage' | 'costUsd' | 'session' | 'denied'> {
  isFinished: boolean;
  /** It could not go on with the conversation that it was given. */
  isAnew?: boolean;
  /** `status` is the model's HTTP status, or 0. */
  error?: { message: string; status: number };
  /** The last lines of its standard error. */
  complaint: string;
}

export type Exit =
  | { kind: 'exited'; exitCode?: number; signal?: string; timedOut: boolean; output: string; report?: AgentReport }
  | { kind: 'unstartable'; code: string }
  /** It was claimed by an agentctl that has died: nobody knows how it ended, and it is never started again. */
  | { kind: 'lost' };

/** What agentctl does. Each call can be repeated, by this worker or the next, and has its effect once. */
export interface Supervisor {
  /** Answers with the exit where the process is already over. */
  start(spec: ProcessSpec): Promise<Exit | { kind: 'running' }>;
  awaitGate(call: { name: ProcessName }): Promise<Exit | { kind: 'gated' }>;
  /** Sends a line through the gate. What follows is logged as setup, with a deadline of its own. */
  openGate(call: { name: ProcessName; line: string; timeoutMs: number }): Promise<null>;
  awaitExit(call: { name: ProcessName }): Promise<Exit>;
  /** Installs the helper and the shims. A helper waits up to `waitMs` for a worker that is away. */
  equip(call: { waitMs: number }): Promise<CredentialHelperPaths>;
  /** Ends every process. */
  stop(call: { graceMs: number }): Promise<Stopped>;
}

export interface Stopped {
  exits: Partial<Record<ProcessName, Exit>>;
  survivors: number[];
  /** The tokens that its processes were given, which the worker may not know: an earlier one gave them. */
  tokens: string[];
}

/** What a worker answers for agentctl. It knows the launch by the stream, and takes nothing else on trust. */
export interface Broker {
  credential(want: CredentialRequest): Promise<Credential | Refusal>;
}

/** `url` is absent where `gh` asks. `rejected` is a token that the forge has just refused. */
export interface CredentialRequest {
  url?: string;
  rejected?: string;
}

export interface Credential {
  host: string;
  username: string;
  token: string;
}

export interface Refusal {
  refusal: string;
}

/** What a helper's messages begin with, among git's. */
export const HELPER_PREFIX = 'slipway: ';

/** The paths of what agentctl installs for managed credentials. None of it holds a secret. */
export interface CredentialHelperPaths {
  /** Runs agentctl, whatever the PATH. */
  agentctl: string;
  /** agentctl's socket. */
  lease: string;
  /** Holds `agentctl` and `gh`. */
  shims: string;
  /** For BASH_ENV, and for an interactive bash. */
  bashEnv: string;
  bashrc: string;
  /** An empty folder for gh's settings. */
  ghConfig: string;
}

/** Shell code that puts the shim folder first on PATH, and takes it out of any other place there. */
export const REPAIR_PATH =
  'if [ -n "${SLIPWAY_SHIMS-}" ]; then slipway_path=:${PATH-}:; ' +
  'while case $slipway_path in *:"$SLIPWAY_SHIMS":*) true;; *) false;; esac; do ' +
  'slipway_path=${slipway_path%%:"$SLIPWAY_SHIMS":*}:${slipway_path#*:"$SLIPWAY_SHIMS":}; done; ' +
  '[ "$slipway_path" != :: ] || slipway_path=:; export PATH="$SLIPWAY_SHIMS${slipway_path%:}"; unset slipway_path; fi';

/** The first message on a stream that is to carry one command's input and output, as in contract/frames.ts. */
export interface OpenCommandMessage {
  /** A command to start, or the size at which to join the agent's terminal. */
  open: CommandSpec | { attach: Size };
}

export interface CommandSpec extends Pick<ProcessSpec, 'argv' | 'cwd' | 'env' | 'graceMs'> {
  /** With a size, it gets a terminal. */
  size?: Size;
  /** This agentctl has no other work, so all that the command started ends with it. */
  isAlone: boolean;
}

/** How a worker and the bridge on a remote machine talk: HTTP/2, with a request for each call of `Machine`. */
export const BRIDGE = {
  /** Begins each line that the bridge prints before that. */
  prefix: 'slipway-bridge:',
  arguments: 'slipway-arguments',
  size: 'slipway-size',
  /** The windows keep a distant machine's stream full. */
  http2: { settings: { initialWindowSize: 2 * 1024 * 1024, maxFrameSize: 64 * 1024 }, maxSessionMemory: 512 },
  sessionWindow: 16 * 1024 * 1024,
  /** A stream that is silent for this long is broken. */
  silenceMs: 45_000,
};

/** The bridge's first word. */
export interface Hello {
  /** Slipway's folder on that machine. */
  root: string;
  env: Record<string, string | undefined>;
}

export type BridgeReply = { output: string } | { done: unknown } | { error: string; code?: string };
