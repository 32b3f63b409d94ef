import { execFileSync, spawnSync } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import {
  chmodSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  rmSync,
  statSync,
  truncateSync,
  writeFileSync,
} from 'node:fs';
import { join } from 'node:path';
import type { Figure } from '../bench/measure.ts';
import type { Launch, Result } from '../dist/client/index.js';
import { liveProcesses } from '../system/process-table.ts';
import { git, sampleRemote } from '../test/support/git.ts';
import { sh } from '../test/support/programs.ts';
import { awaitFile, isRunning, pidIn, until } from '../test/support/wait.ts';
import type { Testbed } from './testbed.ts';

interface Fault {
  name: string;
  /** The expected failure code, or `completed` if the launch should recover from the fault. */
  expected: string;
  /** Causes the fault, and returns the affected launch. */
  inject(): Promise<Launch>;
  repair?(result: Result): unknown;
  /** Whether the affected launch's work can still be retrieved. */
  isWorkKept?(result: Result): Promise<unknown>;
}

const STALL_S = 2;
const DEADLINE_S = STALL_S + 8;

/**
 * Checks that each fault gives the expected outcome in time, damages no stored work, and does not break the next
 * launch.
 */
export async function faults(testbed: Testbed): Promise<Figure[]> {
  const disk = join(testbed.root, 'host');
  mkdirSync(disk);
  execFileSync('mount', ['-t', 'tmpfs', '-o', 'size=64m', 'tmpfs', disk]);
  try {
    return await runFaults(testbed, disk);
  } finally {
    execFileSync('umount', ['--lazy', disk]);
  }
}

async function runFaults({ root, forge, slipway, addHost }: Testbed, disk: string): Promise<Figure[]> {
  const { home } = await addHost('host', { minFreeDisk: '0', timing: { gitStall: `${STALL_S}s`, stopGrace: '1s' } });
  const remote = sampleRemote(join(root, 'origin.git'));
  const repo = `${forge.url}/origin.git`;
  const start = (script = 'git fsck --full') => slipway.start({ repo, agent: sh(script) });
  const stored = await (await start('echo stored | tee work')).result();

  let head = remote.main;
  const push = () => (head = remote.commit('refs/heads/main', { big: randomBytes(300_000).toString('hex') }, head));
  const fillDisk = (freeBytes = 0) =>
    spawnSync('sh', ['-c', `cat /dev/zero >filler; truncate -s -${freeBytes} filler`], { cwd: disk });
  const freeDisk = () => rmSync(join(disk, 'filler'));
  let agentPid = 0;
  /**
   * Starts an agent that writes its work and waits, and then calls `interfere`. The agent is told to exit afterwards,
   * unless `interfere` returns 'keepWaiting'.
   */
  const launchAndInterfere = async (interfere: (id: string) => unknown) => {
    const [pid, release] = [join(root, crypto.randomUUID()), join(root, crypto.randomUUID())];
    const launch = await start(`echo done >work; echo $$ >'${pid}'; ${awaitFile(release)}`);
    agentPid = await pidIn(pid);
    await until(() => readFileSync(home.record(launch.id), 'utf8').includes('awaitAgent'));
    if ((await interfere(launch.id)) !== 'keepWaiting') writeFileSync(release, '');
    return launch;
  };
  const hasSnapshot = ({ id }: Result) =>
    until(
      async () => (await slipway.get(id).diff()).includes('+done') && snapshotsOf(id) && !isRunning(agentPid),
      20_000,
    );
  const resumesToSnapshot = async ({ id }: Result) =>
    hasSnapshot(await (await slipway.get(id).startResume({ agent: sh(':') })).result());
  const snapshotsOf = (id: string) => git(stored.snapshot?.repo, 'for-each-ref', `refs/slipway/snapshots/${id}`);

  const all: Fault[] = [
    {
      name: 'A disk that is full at the start',
      expected: 'DISK_FULL',
      inject: () => (fillDisk(), start()),
      repair: freeDisk,
    },
    {
      ...{ name: 'A disk that fills while the agent works', expected: 'DISK_FULL' },
      ...{ inject: () => launchAndInterfere(() => fillDisk()), repair: freeDisk, isWorkKept: resumesToSnapshot },
    },
    {
      ...{ name: 'A disk with room for the record, but not the snapshot', expected: 'DISK_FULL' },
      inject: () =>
        launchAndInterfere((id) => (writeFileSync(join(home.workspace(id), 'big'), randomBytes(2e6)), fillDisk(5e5))),
      ...{ repair: freeDisk, isWorkKept: resumesToSnapshot },
    },
    {
      ...{ name: 'A disk that an agent fills, cured by rm --force', expected: 'DISK_FULL' },
      inject: () => start('cat /dev/zero >filler.log || true'),
      repair: ({ id }) => slipway.get(id).rm({ force: true }),
    },
    {
      ...{ name: 'A file of 100 GB', expected: 'SNAPSHOT_FAILED' },
      inject: () =>
        launchAndInterfere((id) => execFileSync('truncate', ['-s', '100G', join(home.workspace(id), 'disk.img')])),
      repair: ({ workspace = '' }) => rmSync(join(workspace, 'disk.img')),
      isWorkKept: resumesToSnapshot,
    },
    {
      ...{ name: 'A snapshot store with a truncated pack', expected: 'completed', isWorkKept: hasSnapshot },
      inject: () => (truncateStore(stored.snapshot?.repo ?? ''), launchAndInterfere(() => undefined)),
    },
    {
      ...{ name: 'A deleted snapshot store', expected: 'completed' },
      async inject() {
        const launch = await slipway.start({
          repo: sampleRemote(join(root, 'other.git')).path,
          agent: sh('echo done >work'),
        });
        rmSync((await launch.result()).snapshot?.repo ?? '', { recursive: true });
        return launch.startResume({ agent: sh(':') });
      },
      isWorkKept: async ({ id }) => (await slipway.get(id).diff()).includes('+done'),
    },
    {
      ...{ name: 'A remote that hangs', expected: 'CLONE_FAILED' },
      inject: () => ((forge.isHanging = true), start()),
      repair: () => (forge.isHanging = false),
    },
    {
      ...{ name: 'A remote that cuts a pack short', expected: 'CLONE_FAILED' },
      inject: () => (push(), (forge.cutsAt = 100_000), start()),
      repair: () => (forge.cutsAt = undefined),
    },
    {
      name: 'A mirror whose packs are corrupt',
      expected: 'completed',
      inject: () => (corruptPacks(home.mirror(repo), 0), start()),
    },
    {
      ...{ name: 'A mirror with a few wrong bytes inside a file', expected: 'completed' },
      inject: () => (corruptPacks(home.mirror(repo), 0.5), start()),
    },
    {
      ...{ name: 'A corrupt record', expected: 'RECORD_UNREADABLE' },
      inject: () => launchAndInterfere((id) => writeFileSync(home.record(id), '{"version":1,"id"')),
      isWorkKept: ({ workspace = '' }) => until(() => readFileSync(join(workspace, 'work'), 'utf8') === 'done\n'),
    },
    {
      ...{ name: 'A killed agentctl', expected: 'PROCESS_LOST', isWorkKept: hasSnapshot },
      inject: () =>
        launchAndInterfere(() => process.kill(liveProcesses(agentPid)[0]?.parent ?? NaN, 'SIGKILL') && 'keepWaiting'),
    },
  ];

  const figures: Figure[] = [];
  for (const { name, expected, inject, repair, isWorkKept } of all) {
    const launch = await inject();
    const began = performance.now();
    const result = await launch.result();
    const seconds = (performance.now() - began) / 1000;
    await repair?.(result);
    const outcome = result.failure?.code ?? result.state;
    const next = await (await start()).result();
    const problems = Object.entries({
      'its work is lost': !(await (isWorkKept?.(result) ?? Promise.resolve(true)).catch(() => false)),
      'an earlier snapshot is damaged': !(await slipway.get(stored.id).diff()).includes('+stored'),
      'the next launch fails': next.state !== 'completed' || next.head !== head,
    }).flatMap(([problem, isPresent]) => (isPresent ? [problem] : []));
    const isMet = outcome === expected && seconds <= DEADLINE_S && problems.length === 0;
    if (!isMet) console.error(name, result.failure, result.warnings, next.failure);
    const value = [`${outcome} in ${seconds.toFixed(1)} s`, ...problems].join('; ');
    figures.push({ name, value, target: `${expected} within ${DEADLINE_S} s`, isMet });
  }
  return figures;
}

/** Overwrites some bytes of each large pack, at this fraction of its length. */
function corruptPacks(mirror: string, fraction: number): void {
  const folder = join(mirror, 'objects/pack');
  const packs = readdirSync(folder).flatMap((name) => (name.endsWith('.pack') ? [join(folder, name)] : []));
  for (const path of packs.filter((pack) => statSync(pack).size > 100_000)) {
    const bytes = readFileSync(path);
    const start = Math.floor(bytes.length * fraction);
    chmodSync(path, 0o600);
    writeFileSync(path, bytes.fill(0xff, start, start + 64));
  }
}

/** Packs all of a store's objects, and cuts the end off that pack. */
function truncateStore(store: string): void {
  git(store, 'repack', '-adq');
  const folder = join(store, 'objects/pack');
  for (const path of readdirSync(folder).flatMap((name) => (name.endsWith('.pack') ? [join(folder, name)] : []))) {
    chmodSync(path, 0o600);
    truncateSync(path, statSync(path).size - 10);
  }
}
