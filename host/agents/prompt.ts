import type { Agent } from './catalogue.ts';

/** A sandboxed agent cannot write a linked worktree's index, which lies outside its folder. */
const STANDING_INSTRUCTION = [
  'Work only in this folder.',
  "Nothing that writes git's index is needed or allowed, so do not run git add, commit, stash, mv or rm:",
  'Slipway records the files afterwards.',
  'The task is finished when the edits and their checks are, with the tree left uncommitted.',
].join(' ');

export function fullPrompt(task: string, { note }: Agent): string {
  return [task.trimEnd(), '---', STANDING_INSTRUCTION, ...(note ? [note] : [])].join('\n\n');
}
