import type { Socket } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { messageOf } from '../../contract/failure.ts';
import type { Reply } from '../../contract/frames.ts';
import { quoted } from '../../contract/text.ts';
import { endProcesses, signal } from '../../system/end-processes.ts';
import { findPrograms } from '../../system/find-program.ts';
import { identifyChild, isAlive, type ProcessIdentity } from '../../system/process-table.ts';
import type { CommandSpec } from '../protocol.ts';
import { inputTo, outputFrame, reply } from './caller.ts';
import { startPiped } from './piped.ts';
import type { Emit } from './running-command.ts';
import { startInTerminal } from './terminal.ts';

export interface OpenCommand {
  leader: ProcessIdentity | undefined;
  hear: (message: object) => void;
  /** Does what the closing of a terminal does. An interactive shell heeds nothing milder. */
  hangUp(): void;
  /** Settles when the command has ended, and its caller has gone. */
  over: Promise<unknown>;
}

/** Runs a command for the caller on `socket`, for as long as that stays. Throws where it cannot be started. */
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
  const emit: Emit = (stream, bytes) => {
    if (!reply(socket, outputFrame(stream, bytes))) running.hold(true);
  };
  const running = size ? startInTerminal(folder, spec, size, emit) : startPiped(folder, spec, emit);
  const leader = identifyChild(running.pid);
  const hangUp = () => {
    if (leader && isAlive(leader)) signal(-leader.pid, 'SIGHUP');
  };
  const release = () => {
    running.hold(false);
  };
  reply(socket, { opened: true });
  socket.on('drain', release);

  const told = running.exited
    .then((exit): Reply => ({ exit }), notStarted)
    .then((last) => {
      reply(socket, last);
      socket.end();
      release();
    });
  const left = new Promise((resolve) => socket.on('close', resolve)).then(async () => {
    release();
    hangUp();
    await Promise.race([told, sleep(graceMs)]);
    if (leader && isAlive(leader)) await endProcesses({ leaders: [leader] }, graceMs);
  });
  return { leader, hear: inputTo(running, socket), hangUp, over: Promise.all([told, left]) };
}

export function notStarted(error: unknown): Reply {
  return { failure: { code: 'EXEC_FAILED', message: `The command could not be started: ${messageOf(error)}.` } };
}
