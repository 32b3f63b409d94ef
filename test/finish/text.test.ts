import { expect, test } from '@jest/globals';
import { parseRequest } from '../../contract/parse-request.ts';
import { toSafeText } from '../../host/publishing/text.ts';

const visible = (text: string) => toSafeText(text, ['the-secret-token'], 100).replaceAll('\u200B', '·');

test.each([
  ['Ask @octocat, _@team/x_ or `@bot merge`', 'Ask @·octocat, _@·team/x_ or `@·bot merge`'],
  ['&#64;octocat &commat;x &amp;', '&·#64;octocat &·commat;x &amp;'],
  ['Done.\r/merge\n  /approve\nsrc/a.ts', 'Done.\n/·merge\n  /·approve\nsrc/a.ts'],
  ['**Fixes**: #1, closing GH-2', '**Fi·xes**: #1, clo·sing GH-2'],
  ['Resolves https://host/a/b/issues/3', 'Resol·ves https://host/a/b/issues/3'],
  ['Closes [issue:12], Reſolves', 'Clo·ses [issue:12], Reſol·ves'],
  ['See #1: a prefix, a fixture, https://host/fix/a', 'See #1: a prefix, a fixture, https://host/fix/a'],
  ['This fixes the parser and closes the file.', 'This fixes the parser and closes the file.'],
  ['@\0octocat \x1b[2J\u202e', '@·octocat [2J'],
  ['<!-- slipway:x -->\n```suggestion', '<·!-- slipway:x -->\n```s·uggestion'],
  [`the-secret-token ${btoa('the-secret-token!!').slice(0, 21)}`, '*** ***'],
  ['the-secret\n-token', '(This text was withheld, because it holds a secret.)'],
  ['x'.repeat(200), `${'x'.repeat(99)}…`],
])("an agent's %j is posted as %j", (text, posted) => {
  expect(visible(text)).toBe(posted);
});

const request = (fields: object) => parseRequest({ repo: 'https://host/a/b', agent: { command: ['true'] }, ...fields });
const contribution = { sourceUrl: 'https://host/fork/b', headBranch: 'fix', headSha: 'abcdef1' };

test.each([
  [{ publish: {} }, 'publish'],
  [{ publish: { branch: 'a b' } }, 'publish.branch'],
  [{ pr: 7, publish: { pullRequest: true } }, 'publish.pullRequest'],
  [{ contribution, publish: { branch: 'other' } }, 'publish.branch'],
  [{ publish: { review: 'review.json' } }, 'publish.review'],
  [{ pr: 7, publish: { review: 'message' } }, 'publish.review'],
  [{ pr: 7, publish: { review: '../review.json' } }, 'publish.review'],
  [{ check: { script: 'true', attempts: 0 } }, 'check.attempts'],
  [{ check: { script: 'true', timeout: '0s' } }, 'check.timeout'],
  [{ check: 'npm test' }, 'check'],
])('%j is refused', (fields, field) => {
  expect(() => request(fields)).toThrow(expect.objectContaining({ code: 'INVALID_REQUEST', field }));
});

test('`true` in a file stands for the own branch, and for a pull request with every default', () => {
  expect(request({ publish: { branch: 'true', pullRequest: 'true' } }).publish).toEqual({
    branch: true,
    pullRequest: {},
  });
  expect(request({ publish: { status: 'x', pullRequest: 'false' } }).publish).toEqual({ status: 'x' });
});
