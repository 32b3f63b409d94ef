import { accessSync, constants, statSync } from 'node:fs';
import { delimiter, resolve } from 'node:path';

/** The paths of all executables with this name, in the order in which a shell would try them. */
export function findPrograms(name: string, path = '', cwd = '/'): string[] {
  const folders = name.includes('/') ? [''] : path.split(delimiter).filter(Boolean);
  return folders.map((folder) => resolve(cwd, folder, name)).filter(isProgram);
}

function isProgram(path: string): boolean {
  try {
    accessSync(path, constants.X_OK);
    return statSync(path).isFile();
  } catch {
    return false;
  }
}
