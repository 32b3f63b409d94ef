import { shorten } from '../../contract/text.ts';
import type { Agent } from './catalogue.ts';

/** Added to every prompt. A sandboxed agent cannot write a linked worktree's index, which is outside its folder. */
const INSTRUCTIONS = [
  'Work only in this folder.',
  "Nothing that writes git's index is needed or allowed, so do not run git add, commit, stash, mv or rm:",
  'Slipway records the files afterwards.',
  'The task is finished when the edits and their checks are, with the tree left uncommitted.',
].join(' ');

/** A command-line argument is limited to 128 KiB, and the task takes up to half of that. */
const MAX_EARLIER_TASK_CHARACTERS = 12_000;

/** The prompt that an agent gets: the task, any earlier tasks, Slipway's instructions, and the agent's `note`. */
export function fullPrompt(task: string, { note }: Agent, earlierTasks: string[] = []): string {
  const history = shorten(earlierTasks.join('\n\n'), MAX_EARLIER_TASK_CHARACTERS);
  const context = history ? ['The files hold your work so far on what you were asked before:', history, '---'] : [];
  return [task.trimEnd(), '---', ...context, INSTRUCTIONS, ...(note ? [note] : [])].join('\n\n');
}
