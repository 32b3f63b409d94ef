import type { Socket } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { messageOf } from '../../contract/failure.ts';
import type { Reply } from '../../contract/frames.ts';
import { quoted } from '../../contract/text.ts';
import { endProcesses, signal } from '../../system/end-processes.ts';
import { findPrograms } from '../../system/find-program.ts';
import { identifyChild, isAlive, type ProcessIdentity } from '../../system/process-table.ts';
import type { CommandSpec } from '../protocol.ts';
import { forwardInput, outputFrame, reply } from './caller.ts';
import { startPiped } from './piped.ts';
import type { OnOutput } from './running-command.ts';
import { startInTerminal } from './terminal.ts';

export interface OpenCommand {
  leader: ProcessIdentity | undefined;
  onMessage: (message: object) => void;
  /**
   * Sends SIGHUP to the command's process group, as closing a terminal does. An interactive shell ignores SIGTERM and
   * SIGINT.
   */
  hangUp(): void;
  /** Settles when the command has exited and its caller has disconnected. */
  closed: Promise<unknown>;
}

/**
 * Runs a command for the caller on `socket`, until it exits or the socket closes. Throws if the command cannot be
 * started.
 *
 * Each command has its own connection to agentctl. So the gateway only has to join two streams, a slow reader slows
 * down only its own command, and the end of the connection is the signal to hang up.
 */
export function openCommand(folder: string, spec: CommandSpec, socket: Socket): OpenCommand {
  const {
    argv: [program = ''],
    env,
    cwd,
    size,
    graceMs,
  } = spec;
  if (findPrograms(program, env.PATH ?? '/usr/bin:/bin', cwd).length === 0) {
    throw new Error(`${quoted(program)} was not found, or is not executable`);
  }
  const onOutput: OnOutput = (stream, bytes) => {
    if (!reply(socket, outputFrame(stream, bytes))) running.setPaused(true);
  };
  const running = size ? startInTerminal(folder, spec, size, onOutput) : startPiped(folder, spec, onOutput);
  const leader = identifyChild(running.pid);
  const hangUp = () => {
    if (leader && isAlive(leader)) signal(-leader.pid, 'SIGHUP');
  };
  const resumeOutput = () => {
    running.setPaused(false);
  };
  reply(socket, { opened: true });
  socket.on('drain', resumeOutput);

  const exitSent = running.exited
    .then((exit): Reply => ({ exit }), startFailure)
    .then((frame) => {
      reply(socket, frame);
      socket.end();
      resumeOutput();
    });
  const disconnected = new Promise((resolve) => socket.on('close', resolve)).then(async () => {
    resumeOutput();
    hangUp();
    await Promise.race([exitSent, sleep(graceMs)]);
    if (leader && isAlive(leader)) await endProcesses({ leaders: [leader] }, graceMs);
  });
  return { leader, onMessage: forwardInput(running, socket), hangUp, closed: Promise.all([exitSent, disconnected]) };
}

export function startFailure(error: unknown): Reply {
  return { failure: { code: 'EXEC_FAILED', message: `The command could not be started: ${messageOf(error)}.` } };
}
