import { mkdirSync, mkdtempSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { execa } from 'execa';
import type { BenchRepository } from './repository.ts';

/** Checks out a pull request into an empty folder, without Slipway. */
export type Baseline = (folder: string) => Promise<unknown>;

/** The checkout methods that Slipway is compared with. They keep files between rounds in the folder `scratch`. */
export async function baselinesFor({ url, pr }: BenchRepository, scratch: string) {
  const ref = `refs/pull/${pr}/head`;
  const mirror = mkdtempSync(join(scratch, 'floor-'));
  await execa`git clone --quiet --bare ${url} ${mirror}`;
  return {
    plain: (folder: string) => plainClone({ url, pr }, folder),
    shallow: (folder: string) => shallowCheckout({ url, pr }, folder),
    /** The minimum git work: a fetch into an existing mirror, and a local clone of that mirror. */
    async floor(folder: string) {
      await execa`git -C ${mirror} fetch --quiet origin +refs/heads/*:refs/heads/* +${ref}:refs/heads/pr-${pr}`;
      await execa`git clone --quiet --branch pr-${pr} ${mirror} ${folder}`;
    },
    ...(process.env.BENCH_CHECKOUT_ACTION && { action: (folder: string) => checkoutAction(url, ref, folder, scratch) }),
  };
}

export async function plainClone({ url, pr }: Pick<BenchRepository, 'url' | 'pr'>, folder: string): Promise<void> {
  await execa`git clone --quiet ${url} ${folder}`;
  await execa`git -C ${folder} fetch --quiet origin refs/pull/${pr}/head`;
  await execa`git -C ${folder} checkout --quiet -b pr-${pr} FETCH_HEAD`;
}

export async function shallowCheckout({ url, pr }: Pick<BenchRepository, 'url' | 'pr'>, folder: string): Promise<void> {
  await execa`git init --quiet ${folder}`;
  await execa`git -C ${folder} fetch --quiet --no-tags --depth=1 ${url} refs/pull/${pr}/head`;
  await execa`git -C ${folder} checkout --quiet -b pr-${pr} FETCH_HEAD`;
}

/** Runs actions/checkout at depth 1, with its defaults. BENCH_CHECKOUT_ACTION is the folder that holds the action. */
export function checkoutAction(url: string, ref: string, folder: string, scratch: string) {
  const { origin, pathname } = new URL(url);
  const repository = pathname.slice(1).replace(/\.git$/, '');
  const [temporary, sink] = [join(scratch, 'runner'), join(scratch, 'runner', 'output')];
  for (const path of [folder, temporary]) mkdirSync(path, { recursive: true });
  writeFileSync(sink, '');
  const inputs = { REPOSITORY: repository, REF: ref, TOKEN: 'none', 'FETCH-DEPTH': '1', 'SET-SAFE-DIRECTORY': 'true' };
  const env = {
    ...Object.fromEntries(Object.entries(inputs).map(([name, value]) => [`INPUT_${name}`, value])),
    ...{ GITHUB_SERVER_URL: origin, GITHUB_API_URL: origin, GITHUB_REPOSITORY: repository, GITHUB_WORKSPACE: folder },
    ...{ RUNNER_TEMP: temporary, GITHUB_OUTPUT: sink, GITHUB_STATE: sink, NODE_EXTRA_CA_CERTS: undefined },
  };
  return execa(process.execPath, [join(process.env.BENCH_CHECKOUT_ACTION ?? '', 'dist/index.js')], { env });
}
