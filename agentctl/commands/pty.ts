import { createRequire } from 'node:module';
import type * as NodePty from '@lydell/node-pty';
import { messageOf } from '../../contract/failure.ts';

/**
 * Loads node-pty on first use, because it is native code that most launches never need. A remote machine gets the build
 * of the worker's host, which does not load if the machine has another architecture or C library, or lacks a shared
 * library such as libutil.so.1. The result then has the first line of the loader's error.
 */
export function loadPty(): { pty: typeof NodePty } | { loadError: string } {
  const bundle = process.argv[1] ?? '';
  try {
    return { pty: createRequire(bundle)('@lydell/node-pty') as typeof NodePty };
  } catch (error) {
    return { loadError: messageOf(error).replace(/\n.*/s, '') };
  }
}
