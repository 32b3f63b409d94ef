import { createHash } from 'node:crypto';
import { writeFiles, type SampleRemote } from './git.ts';

export const LFS_ATTRIBUTES = '*.bin filter=lfs diff=lfs merge=lfs -text\n';

export function lfsPointer(content: string) {
  const oid = createHash('sha256').update(content).digest('hex');
  return { oid, text: `version https://git-lfs.github.com/spec/v1\noid sha256:${oid}\nsize ${content.length}\n` };
}

/** Adds `big.bin` to main as an LFS file, with its object where git-lfs looks in a remote on disk. */
export function addLfsFile(remote: SampleRemote, content: string): string {
  const { oid, text } = lfsPointer(content);
  writeFiles(remote.path, { [`lfs/objects/${oid.slice(0, 2)}/${oid.slice(2, 4)}/${oid}`]: content });
  return remote.commit('refs/heads/main', { '.gitattributes': LFS_ATTRIBUTES, 'big.bin': text }, remote.main);
}
