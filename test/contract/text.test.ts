import { execFileSync } from 'node:child_process';
import { expect, test } from '@jest/globals';
import fc from 'fast-check';
import { createMasker, mask } from '../../contract/mask.ts';
import { lastLines, markdownCode, printable, shellWord } from '../../contract/text.ts';

test('a secret is masked however the stream is cut into pieces', () => {
  const text = (maxLength: number) => fc.string({ unit: fc.constantFrom('a', 'b', '\n'), minLength: 1, maxLength });
  fc.assert(
    fc.property(fc.array(text(6)), fc.array(text(5), { maxLength: 3 }), (pieces, secrets) => {
      const masker = createMasker(secrets);
      const masked = pieces.map((piece) => masker.push(piece)).join('') + masker.flush();
      expect(masked).toBe(mask(pieces.join(''), secrets));
      for (const secret of secrets) expect(masked).not.toContain(secret);
    }),
    { seed: 1, numRuns: 2000 },
  );
});

test('text that cannot begin a secret is not held back', () => {
  expect(createMasker(['secret']).push('a secret, and sec')).toBe('a ***, and ');
});

test('a shell word comes out of the shell as it went in', () => {
  const words = ["it's", '$(id)', '', 'a b\n', '*', '~', '\\'];
  expect(execFileSync('sh', ['-c', `printf '[%s]' ${words.map(shellWord).join(' ')}`]).toString()).toBe(
    `[${words.join('][')}]`,
  );
});

test('text cannot steer a terminal, or leave its code span', () => {
  expect(printable('a\x1b[2J\n\u202eb')).toBe('a\\u001b[2J\\u000a\\u202eb');
  expect(markdownCode('``x\n[a](b)')).toBe('``` ``x\\u000a[a](b) ```');
});

test('one endless line of output is capped too', () => {
  expect(lastLines('x'.repeat(100_000))).toHaveLength(4000);
});
