import { invalidRequest } from './failure.ts';
import { shellContexts, type ShellContext } from './shell-context.ts';
import { spellingHint } from './spelling.ts';
import { shorten } from './text.ts';

export const VALUE_KEYS = [
  'repository.branch',
  'repository.clone_url',
  'repository.name',
  'repository.path',
  'workspace.path',
  'worktree.path',
  'worktree.branch',
  'worktree.base_branch',
] as const;
export const SETUP_KEY = 'repository.setup_script';
const KEYS = [...VALUE_KEYS, SETUP_KEY] as const;

export type ValueKey = (typeof VALUE_KEYS)[number];
export type ScriptName = 'prepare' | 'warm' | 'setup' | 'check' | 'cleanup';

export interface Placeholder {
  key: (typeof KEYS)[number];
  start: number;
  end: number;
}

const PLACEHOLDER = /\{\{[ \t]*((?:repository|workspace|worktree)\.[^{}\s]*)[ \t]*\}\}/g;
const SHELL = /^#!.*[/ ](?:sh|bash|dash|ash|ksh|zsh)(?:\s|$)/;

const UNSUPPORTED_CONTEXTS: Partial<Record<ShellContext, [where: string, hint: string]>> = {
  'single quotes': ['in single quotes', 'Put it in double quotes, or in none: it stays one word either way.'],
  'quoted here-document': ['in a quoted here-document', 'Take the quotes off the delimiter: <<EOF.'],
  arithmetic: ['in arithmetic', 'Its value is text, which arithmetic would evaluate.'],
  'too deep': ['after substitutions that are nested more than 100 deep', 'Flatten the script.'],
  escape: ['after "\\" or "$"', 'Remove that character.'],
};

/**
 * Finds a script's placeholders, in order. Throws `INVALID_REQUEST` for a placeholder that is unknown, or cannot work
 * in its position.
 */
export function findPlaceholders(name: ScriptName, script: string): Placeholder[] {
  const matches = [...script.matchAll(PLACEHOLDER)];
  const contexts = matches.length > 0 ? shellContexts(script) : [];
  const found: Placeholder[] = [];
  for (const { 0: text, 1: typed = '', index: start } of matches) {
    const context = contexts[start] ?? 'command';
    if (context === 'comment') continue;
    const toError = (problem: string, hint: string) => {
      const line = script.slice(0, start).split('\n').length;
      return invalidRequest(
        name === 'warm' || name === 'check' ? `${name}.script` : name,
        `{{${shorten(typed, 60)}}} on line ${line} ${problem}.`,
        hint,
      );
    };

    const key = KEYS.find((known) => known === typed);
    if (!key) throw toError('is not a placeholder', spellingHint(typed, KEYS));
    if (script.startsWith('#!') && !SHELL.test(script)) {
      throw toError(
        'is in a script that no shell runs',
        'Read environment variables such as $SLIPWAY_WORKSPACE instead.',
      );
    }
    const unsupported = UNSUPPORTED_CONTEXTS[context];
    if (unsupported) throw toError(`is ${unsupported[0]}, where it cannot be filled in`, unsupported[1]);
    const end = start + text.length;
    if (key === SETUP_KEY) {
      if (name !== 'prepare') throw toError('works only in prepare', 'Remove it.');
      if (context !== 'command' || lineAround(script, start).trim() !== text || found.some(isSetup)) {
        throw toError('must stand once, alone on its line', 'The script waits there while the commit is verified.');
      }
    }
    found.push({ key, start, end });
  }
  return found;
}

/** Whether a `prepare` script runs the setup script itself. */
export function embedsSetup(prepare: string): boolean {
  return findPlaceholders('prepare', prepare).some(isSetup);
}

function isSetup({ key }: Placeholder): boolean {
  return key === SETUP_KEY;
}

function lineAround(script: string, index: number): string {
  return script.slice(script.lastIndexOf('\n', index) + 1).split('\n', 1)[0] ?? '';
}
