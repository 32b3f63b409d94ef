import { existsSync, readdirSync, statSync } from 'node:fs';
import { join } from 'node:path';

/** The size of each file below a folder, by its path there. */
export function filesIn(folder: string): Record<string, number> {
  const paths = existsSync(folder) ? readdirSync(folder, { recursive: true, encoding: 'utf8' }) : [];
  const stats = paths.map((path) => [path, statSync(join(folder, path), { throwIfNoEntry: false })] as const);
  return Object.fromEntries(stats.flatMap(([path, it]) => (it?.isFile() ? [[path, it.size]] : [])));
}
