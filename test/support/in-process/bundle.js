import { join, relative, resolve } from 'node:path';
import { build } from 'esbuild';

const HERE = import.meta.dirname;
const ROOT = join(HERE, '../../..');

/**
 * Bundles host.ts with the code of workflows/, which gets workflow-api.ts in place of @temporalio/workflow. All other
 * code of the product is imported from dist/, as a worker imports it.
 */
export async function bundleInProcessHost(outfile) {
  const locate = ({ path, resolveDir }) => {
    if (path === '@temporalio/workflow' && resolveDir !== HERE) return { path: join(HERE, 'workflow-api.ts') };
    if (!path.startsWith('.')) return { path: import.meta.resolve(path), external: true };
    const source = relative(ROOT, resolve(resolveDir, path));
    if (/^(?:test|workflows)\//.test(source)) return undefined;
    return { path: join(ROOT, 'dist', source.replace(/\.ts$/, '.js')), external: true };
  };
  await build({
    absWorkingDir: HERE,
    entryPoints: ['./host.ts'],
    outfile,
    bundle: true,
    format: 'esm',
    // A child workflow is started by its function's name.
    keepNames: true,
    plugins: [{ name: 'locate', setup: (bundler) => bundler.onResolve({ filter: /./ }, locate) }],
  });
}
