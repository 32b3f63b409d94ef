import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { git, type SampleRemote } from './git.ts';
import type { Site } from './site.ts';

/** Gives a remote's mirror 14 more packs, each of a new commit. The worker is down meanwhile, or it might repack. */
export async function pileUpPacks(site: Site, remote: SampleRemote) {
  const mirror = site.home.mirror(remote.path);
  let head = remote.main;
  await site.killWorker();
  for (let count = 0; count < 14; count++) {
    head = remote.commit('refs/heads/main', { count: String(count) }, head);
    git(mirror, '-c', 'fetch.unpackLimit=1', 'fetch', '--quiet', remote.path, 'main:main');
  }
  await site.startWorker();
  return { head, packs: () => readdirSync(join(mirror, 'objects/pack')).filter((name) => name.endsWith('.pack')) };
}
