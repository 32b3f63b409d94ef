import { spawnSync } from 'node:child_process';
import { describe, expect, test } from '@jest/globals';
import fc from 'fast-check';
import { VALUE_KEYS } from '../../contract/placeholders.ts';
import { resolveScript, valueVariables, type Values } from '../../host/scripts/resolve.ts';

const P = '{{repository.name}}';

function run(shell: string, script: string, value: string): string {
  const values = Object.fromEntries(VALUE_KEYS.map((key) => [key, value])) as Values;
  const env = { PATH: process.env.PATH, ...valueVariables(values) };
  const { stdout, stderr } = spawnSync(shell, ['-c', resolveScript('setup', script)], {
    env,
    encoding: 'utf8',
    stdio: ['ignore', 'pipe', 'pipe'],
  });
  return stdout + stderr;
}

/** Each prints the value between brackets, and a line break. */
const PLACES = [
  `printf '[%s]\\n' ${P}`,
  `printf '%s\\n' "[${P}]"`,
  `printf '%s\\n' '['${P}']'`,
  `printf '[%s]\\n' {{ repository.name }}`,
  `name=${P}; printf '[%s]\\n' "$name"`,
  `printf '%s\\n' "$(printf '[%s]' ${P})"`,
  `printf '%s\\n' "\`printf '[%s]' ${P}\`"`,
  `printf '[%s]\\n' "\${unset_name:-${P}}"`,
  `cat <<EOF\n[${P}]\nEOF`,
  `cat <<-EOF | tr -d '\\001'\n\t[${P}]\n\tEOF`,
  `: "it's"; printf '[%s]\\n' ${P} # isn't it`,
  `# it's ${P}\nprintf '[%s]\\n' ${P}`,
  `cat >/dev/null <<'A'\nit's\nA\nprintf '[%s]\\n' ${P}`,
  `: $((1 << 2)) \\' \${#PATH}; printf '[%s]\\n' ${P}`,
  `printf '%s\\n' "$(case a in a) printf "[%s]" ${P};; esac)"`,
];

describe.each(['sh', 'bash'])('in %s, a placeholder', (shell) => {
  test('is one literal word, wherever it stands and whatever its value', () => {
    const piece = fc.constantFrom('a', ' ', '*', '$(id)', '`id`', '"', "'", '\\', '$HOME', ';', '\n', '}', P, '-n');
    const values = fc.array(piece, { maxLength: 5 }).map((pieces) => pieces.join(''));
    fc.assert(
      fc.property(values, fc.shuffledSubarray(PLACES, { minLength: 8 }), (value, places) => {
        expect(run(shell, places.join('\n'), value)).toBe(`[${value}]\n`.repeat(places.length));
      }),
      { seed: 1, numRuns: 30 },
    );
  });
});

test.each([
  [`echo '${P}'`, 'in single quotes'],
  [`echo "$(echo '${P}')"`, 'in single quotes'],
  [`echo "$(case a in a) echo '${P}';; esac)"`, 'in single quotes'],
  [`echo $'a\\' ${P}'`, 'in single quotes'],
  [`echo a#b '\n${P}'`, 'on line 2 is in single quotes'],
  [`echo \${x:-'${P}'}`, 'in single quotes'],
  [`cat <<'EOF'\n${P}\nEOF`, 'quoted here-document'],
  [`cat <<A <<\\B\nA\n${P}\nB`, 'quoted here-document'],
  [`echo $((${P}))`, 'in arithmetic'],
  [`echo \\${P}`, 'after'],
  [`echo $${P}`, 'after'],
  [`#!/usr/bin/env python3\nprint("${P}")`, 'no shell runs'],
  ['echo {{workspace.pth}}', 'is not a placeholder'],
  ['{{repository.setup_script}}', 'only in prepare'],
])('%j is refused, and never silently wrong', (script, problem) => {
  expect(() => resolveScript('setup', script)).toThrow(problem);
});

test.each([
  'true && {{repository.setup_script}}',
  '{{repository.setup_script}}\n{{repository.setup_script}}',
  'cat <<A\n{{repository.setup_script}}\nA',
])('the setup script must stand once, as a line of its own, unlike in %j', (script) => {
  expect(() => resolveScript('prepare', script)).toThrow('alone on its line');
});

test('other double braces are left alone', () => {
  const script = "docker ps --format '{{.Names}}' {{ github.sha }} {{repositories.x}}";
  expect(resolveScript('setup', script)).toBe(script);
});
