import { dirname, join } from 'node:path';
import { shorten } from '../../contract/text.ts';
import type { Machine } from '../../system/machine.ts';
import { MAX_EARLIER_TASK_CHARACTERS } from '../records/archive.ts';
import type { Agent } from './catalogue.ts';

/** Added to every prompt. A sandboxed agent cannot write a linked worktree's index, which is outside its folder. */
const INSTRUCTIONS = [
  'Work only in this folder.',
  "Nothing that writes git's index is needed or allowed, so do not run git add, commit, stash, mv or rm:",
  'Slipway records the files afterwards.',
  'The task is finished when the edits and their checks are, with the tree left uncommitted.',
].join(' ');

/** The prompt that an agent gets: the task, any earlier tasks, the briefing, Slipway's instructions, and the agent's `note`. */
export function fullPrompt(
  task: string,
  { note }: Agent,
  earlierTasks: string[] = [],
  briefing: string[] = [],
): string {
  const history = shorten(earlierTasks.join('\n\n'), MAX_EARLIER_TASK_CHARACTERS);
  const context = history ? ['The files hold your work so far on what you were asked before:', history, '---'] : [];
  return [task.trimEnd(), '---', ...context, ...briefing, INSTRUCTIONS, ...(note ? [note] : [])].join('\n\n');
}

/** The task that stands in for one that is too long to pass as an argument. */
export function pointerTo(file: string): string {
  return `Your task is in the file ${file}. Read all of it, and do what it says.`;
}

/** Where a long prompt is saved. It is in the workspace, because some agents may read nothing else. */
export function promptFileOf(workspace: string, runId: string): string {
  return join(workspace, `.slipway-task-${runId}`, 'task.md');
}

/** Saves a prompt in a folder that git ignores, so that it is no part of the agent's work. */
export async function savePrompt(machine: Machine, file: string, prompt: string): Promise<void> {
  await machine.write(join(dirname(file), '.gitignore'), '*\n');
  await machine.write(file, prompt);
}
