import { shorten } from '../../contract/text.ts';
import type { Agent } from './catalogue.ts';

/** A sandboxed agent cannot write a linked worktree's index, which lies outside its folder. */
const STANDING_INSTRUCTION = [
  'Work only in this folder.',
  "Nothing that writes git's index is needed or allowed, so do not run git add, commit, stash, mv or rm:",
  'Slipway records the files afterwards.',
  'The task is finished when the edits and their checks are, with the tree left uncommitted.',
].join(' ');

/** An argument has room for 128 KiB, and the task takes up to half of that. */
const EARLIER_CHARACTERS = 12_000;

export function fullPrompt(task: string, { note }: Agent, earlier: string[] = []): string {
  const before = shorten(earlier.join('\n\n'), EARLIER_CHARACTERS);
  const context = before ? ['The files hold your work so far on what you were asked before:', before, '---'] : [];
  return [task.trimEnd(), '---', ...context, STANDING_INSTRUCTION, ...(note ? [note] : [])].join('\n\n');
}
