import * as z from 'zod';
import { LIMITS, pathInWorkspace } from './fields.ts';

export const sparseSchema = z
  .array(
    pathInWorkspace
      .refine((path) => !/[*?[\\\n\r]/.test(path), 'must be a folder, and not a pattern.')
      .refine(
        (path) => normalFolder(path) !== '',
        'must be a folder below the top. Leave `sparse` out for the whole repository.',
      ),
  )
  .min(1, 'must name a folder. Leave it out for the whole repository.')
  .max(LIMITS.entries);

/** The folders of a request's `sparse`, each in one spelling, sorted. */
export function sparseFolders(sparse: string[]): string[] {
  return [...new Set(sparse.map(normalFolder))].sort();
}

/** Tests whether a sparse checkout has a file: it has those in its folders, and those directly in a folder above one. */
export function inSparseCheckout(sparse: string[] | undefined): (path: string) => boolean {
  const folders = sparse && sparseFolders(sparse).map((folder) => `${folder}/`);
  return (path) => {
    const parent = path.slice(0, path.lastIndexOf('/') + 1);
    return folders?.some((folder) => path.startsWith(folder) || folder.startsWith(parent)) ?? true;
  };
}

function normalFolder(path: string): string {
  return path
    .split('/')
    .filter((name) => name !== '' && name !== '.')
    .join('/');
}
