// Finds an agent's program on the PATH that the launch has before its setup.
import { text } from 'node:stream/consumers';
import type { Config } from '../../contract/config.ts';
import type { FullRequest } from '../../contract/request.ts';
import type { Machine } from '../../system/machine.ts';
import { readScriptVariables, type VariablesContext } from '../context/script-variables.ts';
import { findAgent, notInstalled, type Agent } from './catalogue.ts';

/** Linux reads no more of a script's first line. */
const MAX_FIRST_LINE_BYTES = 256;
const STARTS_THROUGH_ENV = /^#!\s*\/usr\/bin\/env\s+(?:-S\s+)?([\w.]+(?: +[\w=.,/-]+)*) *\n/;

/**
 * Fails early, before the clone, if the named agent is not installed. A program inside the workspace is not checked,
 * because setup may install it.
 */
export async function requireAgent(config: Config, machine: Machine, request: FullRequest): Promise<void> {
  const { name } = request.agent;
  const agent = findAgent(config, request.agent);
  const [program = ''] = agent.command;
  const path = await pathBeforeSetup(machine, request, agent);
  const isInWorkspace = program.includes('/') ? !program.startsWith('/') : /(?:^|:)[^/:]/.test(path);
  if (name !== undefined && !isInWorkspace && !(await machine.findProgram(program, path)))
    throw notInstalled(name, agent);
}

async function pathBeforeSetup(machine: Machine, request: FullRequest, agent: Agent): Promise<string> {
  return request.env.PATH ?? agent.env?.PATH ?? (await machine.env()).PATH ?? '';
}

/**
 * Setup may extend PATH, but that must not put another program in a named agent's place. Nor may it replace the interpreter
 * of an agent that starts with a line such as `#!/usr/bin/env node`.
 */
export async function withInstalledProgram(run: VariablesContext, agent: Agent, argv: string[]): Promise<string[]> {
  const { machine, state } = run;
  if (state.request.agent.name === undefined || (await readScriptVariables(run)).PATH === undefined) return argv;
  const path = await pathBeforeSetup(machine, state.request, agent);
  const [name = '', ...args] = argv;
  const isInWorkspace = name.includes('/') && !name.startsWith('/');
  const program = isInWorkspace ? undefined : await machine.findProgram(name, path);
  if (program === undefined) return argv;
  const start = await machine.download(program, { maxBytes: MAX_FIRST_LINE_BYTES });
  const [interpreterName, ...flags] = STARTS_THROUGH_ENV.exec(await text(start.bytes))?.[1]?.split(/ +/) ?? [];
  const interpreter = interpreterName && (await machine.findProgram(interpreterName, path));
  return [...(interpreter ? [interpreter, ...flags] : []), program, ...args];
}
