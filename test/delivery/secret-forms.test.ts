import { expect, test } from '@jest/globals';
import { containsAny, displayMaskedPath, findForms, formsOf } from '../../host/delivery/secret-forms.ts';
import { toBytes } from '../../host/git/paths.ts';

const SECRET = 'npm_4f9?K>2~x/Qz"é8LmT0';
const forms = formsOf([SECRET]);
const isFound = (text: string) => containsAny(forms, text);

test.each(['base64', 'base64url'] as const)('a secret is found in %s at each offset, wrapped or not', (encoding) => {
  for (const before of ['', 'a', 'ab', 'user:']) {
    for (const after of ['', '\n', 'xy']) {
      const encoded = Buffer.from(before + SECRET + after).toString(encoding);
      const wrapped = ['\n', '\r\n', '\n    '].map((separator) => encoded.replace(/.{7}/g, `$&${separator}`));
      expect([encoded, ...wrapped].filter((text) => !isFound(text))).toEqual([]);
    }
  }
});

test('a secret is found as it is, in JSON and in a URL, and an ASCII one in UTF-16', () => {
  const texts = [SECRET, JSON.stringify({ token: SECRET }), `https://me:${encodeURIComponent(SECRET)}@example.com`];
  expect(texts.map(toBytes).map(isFound)).toEqual([true, true, true]);
  expect(containsAny(formsOf(['plain-Secret1']), Buffer.from('plain-Secret1', 'utf16le').toString('latin1'))).toBe(
    true,
  );
});

test('text that differs from a secret in one character is not taken for it', () => {
  const other = SECRET.replace('Qz', 'Qy');
  expect([toBytes(other), Buffer.from(other).toString('base64')].map(isFound)).toEqual([false, false]);
});

test('a secret is found wherever a chunk ends, at its offset in the text without white space', async () => {
  const text = `${'pad '.repeat(30)}${toBytes(SECRET)} end`;
  for (let size = 1; size < text.length; size++) {
    const chunks = text.match(new RegExp(`.{1,${size}}`, 'g')) ?? [];
    expect([...(await findForms(forms, chunks))]).toEqual([[toBytes(SECRET), 90]]);
  }
});

test('a path is shown without the parts that hold a secret', () => {
  const show = (path: string) => displayMaskedPath(formsOf(['plain-Secret1', 'with/Slash-2']), path);
  const paths = ['a/b.txt', 'a/plain-Secret1.txt', `${btoa('plain-Secret1')}/b`, 'a/with/Slash-2/b'];
  expect(paths.map(show)).toEqual(['a/b.txt', 'a/***', '***/b', '***']);
});
