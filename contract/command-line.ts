import { printable, shellWord } from './text.ts';

/**
 * A `slipway` command on one launch, as a hint shows it. `rest` is what follows the id: either operands, or flags and
 * perhaps `--` with a command. An id that begins with a dash moves behind `--`, where it cannot be read as a flag.
 */
export function commandLine(name: string, id: string, rest = ''): string {
  const word = printable(shellWord(id));
  const [flags, operands] = rest.startsWith('-') ? rest.split(/(?:^| )-- /) : ['', rest];
  const words = id.startsWith('-') ? [flags, '--', word, operands] : [word, rest];
  return ['slipway', name, ...words].filter(Boolean).join(' ');
}
