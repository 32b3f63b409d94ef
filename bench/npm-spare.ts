// It must run under test/support/sealed, for Docker.
import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { createReadStream, readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { dirname, join } from 'node:path';
import { pipeline } from 'node:stream';
import type { WorkerConfig } from '../dist/worker/index.js';
import { sampleRemote } from '../test/support/git.ts';
import type { BenchContext } from './context.ts';
import { atLeast, formatSamples, median, sampleInterleaved, type Figure } from './measure.ts';

const NODE_PREFIX = dirname(dirname(process.execPath));
/** The image's `date` is BusyBox's, which has no milliseconds. */
const PRINT_TIME_WITH_NODE = ['node', '--print', 'String(Date.now())'];

/** The test image has no npm, so it gets this machine's. */
export const NPM_SPARE_CONFIG: WorkerConfig = {
  spares: { count: 0 },
  executors: {
    docker: { type: 'docker', image: 'full', network: 'host', mounts: [`${NODE_PREFIX}/lib/node_modules/npm:/npm:ro`] },
  },
};

/** Measures a launch whose warm script is `npm ci` of Slipway's own dependencies, with a spare and without. */
export async function npmSpare({ root, slipway, timeToAgent }: BenchContext): Promise<Figure[]> {
  const registry = await servePackages();
  const remote = sampleRemote(join(root, 'npm.git'));
  const read = (name: string) => readFileSync(join(import.meta.dirname, '..', name), 'utf8');
  const lock = JSON.parse(read('package-lock.json')) as {
    packages: Record<string, { integrity?: string; resolved?: string }>;
  };
  for (const entry of Object.values(lock.packages))
    if (entry.integrity)
      entry.resolved = `http://${registry.host}/${Buffer.from(entry.integrity.slice('sha512-'.length), 'base64').toString('hex')}.tgz`;
  const files = {
    'package.json': read('package.json'),
    'package-lock.json': JSON.stringify(lock),
    '.gitignore': 'node_modules\n',
  };
  remote.commit('refs/pull/1/head', { 'change.txt': '' }, remote.commit('refs/heads/main', files, remote.main));

  const figures: Figure[] = [];
  for (const executor of ['sandbox', 'docker']) {
    const npm = executor === 'docker' ? 'node /npm/bin/npm-cli.js' : 'npm';
    const script = `${npm} ci --silent --ignore-scripts --no-audit --no-update-notifier`;
    const network = executor === 'sandbox' ? { setup: [registry.host] } : undefined;
    const request = { repo: remote.path, pr: 1, executor, network, warm: { script, keyFiles: ['package-lock.json'] } };
    const samples = await sampleInterleaved(3, {
      with: () => slipway.warm(request, { count: 1 }).then(() => timeToAgent(request, PRINT_TIME_WITH_NODE)),
      without: () => timeToAgent(request, PRINT_TIME_WITH_NODE),
    });
    figures.push(
      { name: `npm ci on ${executor}, without a spare`, value: formatSamples(samples.without) },
      { name: `npm ci on ${executor}, with a spare`, value: formatSamples(samples.with) },
      atLeast('  Without a spare ÷ with a spare', median(samples.without) / median(samples.with), 10, '×'),
    );
  }
  registry.close();
  return figures;
}

/** Serves the tarballs in npm's cache by their hash, on loopback. An `npm ci` of this project has put them there. */
async function servePackages() {
  const cache = join(execFileSync('npm', ['config', 'get', 'cache']).toString().trim(), '_cacache/content-v2/sha512');
  const server = createServer(({ url = '' }, response) => {
    const path = /^\/([\da-f]{2})([\da-f]{2})([\da-f]+)\.tgz$/.exec(url)?.slice(1) ?? ['missing'];
    pipeline(createReadStream(join(cache, ...path)), response, () => undefined);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return { host: `127.0.0.1:${(server.address() as AddressInfo).port}`, close: () => server.close() };
}
