import { expect, test } from '@jest/globals';
import { displayPath, toBytes } from '../../host/git/paths.ts';
import { ACROSS_MACHINES, describeOn } from '../support/executors.ts';
import { cloneOf, finished, refusal } from '../support/gate.ts';
import { git } from '../support/git.ts';
import { useInProcessSite } from '../support/site.ts';

const site = useInProcessSite();

test('a name in UTF-8 is shown as it is, unless it could be taken for a quoted name', () => {
  const names = [toBytes('é/ü b.txt'), 'a\\b', '"n\\350"', 'n\xe8', 'n\xe8\t"\\\x7f'];
  expect(names.map(displayPath)).toEqual([
    'é/ü b.txt',
    'a\\b',
    String.raw`"\"n\\350\""`,
    String.raw`"n\350"`,
    String.raw`"n\350\t\"\\\177"`,
  ]);
});

// The file systems of macOS refuse such names.
if (process.platform === 'linux') {
  describeOn(ACROSS_MACHINES)('on $executor', ({ on }) => {
    test('names that are not UTF-8 are listed apart, quoted as git quotes them, and delivered exactly', async () => {
      const remote = site.remote();
      const into = cloneOf(site, remote);
      const script = String.raw`echo one >"$(printf 'n\350')"; echo two >"$(printf 'n\351')"`;
      const { launch, result, branch } = await finished(site, on(site, remote), script);
      const names = [String.raw`"n\350"`, String.raw`"n\351"`];
      const files = names.map((path) => ({ path, status: 'added' }));
      expect((await refusal(launch.push({ protect: ['n*'] }))).message).toContain(names.join(', '));
      const delivered = [result.snapshot, await launch.push(), await launch.apply({ into })];
      expect(delivered.map((it) => it?.files)).toEqual([files, files, files]);
      expect(remote.git('diff', '--name-only', 'main', branch)).toBe(names.join('\n'));
      expect([git(into, 'rev-parse', 'HEAD^{tree}'), git(into, 'status', '--porcelain')]).toEqual([
        remote.git('rev-parse', `${branch}^{tree}`),
        '',
      ]);
    });
  });
}
