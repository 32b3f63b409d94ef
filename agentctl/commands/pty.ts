import { readFileSync, renameSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { dirname, join } from 'node:path';
import type * as NodePty from '@lydell/node-pty';
import { messageOf } from '../../contract/failure.ts';

/** Native code, which most launches never need. Undefined on a machine that the delivered build does not fit. */
export function loadPty(): typeof NodePty | undefined {
  const bundle = process.argv[1] ?? '';
  const load = () => createRequire(bundle)('@lydell/node-pty') as typeof NodePty;
  try {
    try {
      return load();
    } catch (error) {
      if (!messageOf(error).startsWith('libutil.so.1')) throw error;
      dropLibutil(join(dirname(bundle), `node_modules/@lydell/node-pty-linux-${process.arch}/pty.node`));
      return load();
    }
  } catch {
    return undefined;
  }
}

/** Since glibc 2.34 libutil is an empty stub, which a minimal image leaves out. So the delivered copy asks for libc. */
function dropLibutil(path: string): void {
  const { header } = process.report.getReport() as { header: { glibcVersionRuntime?: string } };
  if (Number(header.glibcVersionRuntime?.split('.')[1] ?? 0) < 34) return;
  const code = readFileSync(path, 'latin1').replace('libutil.so.1\0', 'libc.so.6\0\0\0\0');
  writeFileSync(`${path}.${process.pid}`, code, 'latin1');
  renameSync(`${path}.${process.pid}`, path);
}
