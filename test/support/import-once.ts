import { constants, runInThisContext } from 'node:vm';

/**
 * Imports a module through Node itself, which keeps it for all test files that this process runs. Jest would load it
 * again for each file, and for Temporal's client or the host that takes longer than many files' tests.
 */
export const importOnce: <Module>(specifier: string) => Promise<Module> = runInThisContext('(it) => import(it)', {
  filename: import.meta.filename,
  importModuleDynamically: constants.USE_MAIN_CONTEXT_DEFAULT_LOADER,
});
