// The file $SLIPWAY_ENV, in which a warm or setup script sets variables for what runs after it. It has the format of
// $GITHUB_ENV: `NAME=value`, or `NAME<<END` followed by lines up to one that is `END`.
import type { Environment } from '../../system/home.ts';
import { matchesAny } from './filter.ts';

/** Linux refuses to start a process with a variable of 128 KiB. */
export const MAX_VARIABLES_BYTES = 100 * 1024;

/** Slipway's own variables, and those that would change which repository, settings or login git uses. */
const RESERVED =
  /^(?:SLIPWAY_.*|PWD|GH_CONFIG_DIR|GIT_(?:CONFIG.*|ASKPASS|TERMINAL_PROMPT|SSH.*|PROXY_COMMAND|EXEC_PATH|DIR|WORK_TREE|COMMON_DIR|INDEX_FILE|OBJECT_DIRECTORY|ALTERNATE_OBJECT_DIRECTORIES|NAMESPACE))$/;

/** With these, a pull request's setup could take the agent's key, or change what the agent is or does. */
const RESERVED_IF_UNTRUSTED = [
  /^(?:ANTHROPIC|CLAUDE|OPENAI|CODEX|GEMINI|GOOGLE|OPENCODE|OPENROUTER|COPILOT|CURSOR|XDG)_|^(?:HOME|SHELL)$/,
  /_proxy$/i,
  /^(?:SSL_CERT_\w+|\w+_CA_BUNDLE|SSLKEYLOGFILE|OPENSSL_\w+|GIT_SSL_\w+|HOSTALIASES|RES_OPTIONS)$/,
  /^(?:LD|DYLD|BUN|DENO)_|^NODE_(?!ENV$)|^(?:GCONV_PATH|GLIBC_TUNABLES|LOCPATH|BASH_ENV|ENV|ZDOTDIR|SHELLOPTS|PS4)$/,
  /^(?:PYTHON(?:PATH|HOME|STARTUP|USERBASE|WARNINGS)|PERL5(?:OPT|LIB)|RUBY(?:OPT|LIB)|\w*JAVA_\w*OPTIONS)$/,
];

/** Throws for a line that sets no variable. The message does not quote the line, which may hold a secret. */
export function parseVariables(text: string): Environment {
  const variables = new Map<string, string>();
  const lines = text.split(/\r?\n/);
  for (let index = 0; index < lines.length; index++) {
    const line = lines[index] ?? '';
    if (/^\s*(?:#|$)/.test(line)) continue;
    const [, name, operator, rest = ''] = /^([A-Za-z_]\w*)(=|<<)(.*)$/s.exec(line) ?? [];
    if (name === undefined) throw new Error(`line ${index + 1} is not of the form NAME=value`);
    const end = operator === '=' ? index : lines.indexOf(rest, index + 1);
    if (end < 0) throw new Error(`the value that begins on line ${index + 1} has no end`);
    const value = operator === '=' ? rest : lines.slice(index + 1, end).join('\n');
    if (value.includes('\0')) throw new Error(`line ${index + 1} holds a NUL character`);
    variables.set(name, value);
    index = end;
  }
  return Object.fromEntries(variables);
}

/** `agentVariables` are the patterns of the agents' own variables. */
export function isReservedVariable(name: string, isUntrusted: boolean, agentVariables: string[]): boolean {
  if (RESERVED.test(name)) return true;
  return isUntrusted && (matchesAny(agentVariables, name) || RESERVED_IF_UNTRUSTED.some((it) => it.test(name)));
}
