import { lfsObjectPath } from '../git/lfs.ts';
import { carryLfsFiles } from '../git/transfer.ts';
import type { Run } from '../context/run-context.ts';

/**
 * Lends a repository the LFS files that `url` has sent before, and keeps those that `fetch` adds. Each is checked against
 * its id on the way. It is for a caller whose fetch `url` has just accepted.
 */
export async function withLfsCache(
  run: Run,
  url: string,
  gitDir: string,
  oids: string[],
  fetch: () => Promise<unknown>,
) {
  const { host, git, machine, signal } = run;
  const path = host.home.lfsCache(url);
  const [cached, own] = [
    { git, machine, gitDir: path },
    { git, machine, gitDir },
  ];
  const lend = async () => {
    for (const oid of oids) {
      // A damaged file is a cache miss.
      await carryLfsFiles(cached, own, [oid]).catch(() => machine.remove(lfsObjectPath(path, oid)));
      host.metrics.lookedUp('lfs', (await machine.kindOf(lfsObjectPath(gitDir, oid))) !== undefined);
      signal.throwIfAborted();
    }
  };
  await host.cache.read(path, lend, signal);
  await fetch();
  // The launch has its files, whether or not there is room to keep them.
  await host.cache.read(path, () => carryLfsFiles(own, cached, oids).catch(() => undefined), signal);
  host.cache.events.emit('used', path);
}
