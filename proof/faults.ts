import { execFileSync, spawnSync } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { chmodSync, mkdirSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { Figure } from '../bench/measure.ts';
import type { Launch, Result } from '../dist/client/index.js';
import { liveProcesses } from '../system/process-table.ts';
import { git, sampleRemote } from '../test/support/git.ts';
import { sh } from '../test/support/programs.ts';
import { awaitFile, isRunning, pidIn, until } from '../test/support/wait.ts';
import type { Lab } from './lab.ts';

interface Fault {
  name: string;
  /** The failure's code, or `completed` where the launch is to get over it. */
  expected: string;
  /** Sets the fault up, and returns the launch that meets it. */
  cause(): Promise<Launch>;
  mend?(): unknown;
  /** Whether the work of that launch is still to be had. */
  isWorkKept?(result: Result): Promise<unknown>;
}

const STALL_S = 2;
const DEADLINE_S = STALL_S + 8;

/** Each fault gives its code in time, harms nothing that was stored, and leaves the next launch working. */
export async function faults(lab: Lab): Promise<Figure[]> {
  const disk = join(lab.root, 'host');
  mkdirSync(disk);
  execFileSync('mount', ['-t', 'tmpfs', '-o', 'size=64m', 'tmpfs', disk]);
  try {
    return await tryEach(lab, disk);
  } finally {
    execFileSync('umount', ['--lazy', disk]);
  }
}

async function tryEach({ root, forge, slipway, addHost }: Lab, disk: string): Promise<Figure[]> {
  const { home } = await addHost('host', { minFreeDisk: '0', timing: { gitStall: `${STALL_S}s`, stopGrace: '1s' } });
  const remote = sampleRemote(join(root, 'origin.git'));
  const repo = `${forge.url}/origin.git`;
  const start = (script = 'git fsck --full') => slipway.start({ repo, agent: sh(script) });
  const stored = await (await start('echo stored | tee work')).result();

  let head = remote.main;
  const push = () => (head = remote.commit('refs/heads/main', { big: randomBytes(300_000).toString('hex') }, head));
  const fillDisk = (left = 0) =>
    spawnSync('sh', ['-c', `cat /dev/zero >filler; truncate -s -${left} filler`], { cwd: disk });
  const freeDisk = () => rmSync(join(disk, 'filler'));
  let agent = 0;
  /** An agent that has done its work, and ends once `meanwhile` has happened. */
  const whileWorking = async (meanwhile: (id: string) => unknown) => {
    const [pid, release] = [join(root, crypto.randomUUID()), join(root, crypto.randomUUID())];
    const launch = await start(`echo done >work; echo $$ >'${pid}'; ${awaitFile(release)}`);
    agent = await pidIn(pid);
    await until(() => readFileSync(home.record(launch.id), 'utf8').includes('awaitAgent'));
    if ((await meanwhile(launch.id)) !== 'stays') writeFileSync(release, '');
    return launch;
  };
  const hasSnapshot = ({ id }: Result) =>
    until(async () => (await slipway.get(id).diff()).includes('+done') && snapshotsOf(id) && !isRunning(agent), 20_000);
  const resumesToSnapshot = async ({ id }: Result) =>
    hasSnapshot(await (await slipway.get(id).startResume({ agent: sh(':') })).result());
  const snapshotsOf = (id: string) => git(stored.snapshot?.repo, 'for-each-ref', `refs/slipway/snapshots/${id}`);

  const all: Fault[] = [
    {
      name: 'A disk that is full at the start',
      expected: 'DISK_FULL',
      cause: () => (fillDisk(), start()),
      mend: freeDisk,
    },
    {
      ...{ name: 'A disk that fills while the agent works', expected: 'DISK_FULL' },
      ...{ cause: () => whileWorking(() => fillDisk()), mend: freeDisk, isWorkKept: resumesToSnapshot },
    },
    {
      ...{ name: 'A disk with room for the record, but not the snapshot', expected: 'DISK_FULL' },
      cause: () =>
        whileWorking((id) => (writeFileSync(join(home.workspace(id), 'big'), randomBytes(2e6)), fillDisk(5e5))),
      ...{ mend: freeDisk, isWorkKept: resumesToSnapshot },
    },
    {
      ...{ name: 'A remote that hangs', expected: 'CLONE_FAILED' },
      cause: () => ((forge.isHanging = true), start()),
      mend: () => (forge.isHanging = false),
    },
    {
      ...{ name: 'A remote that cuts a pack short', expected: 'CLONE_FAILED' },
      cause: () => (push(), (forge.cutsAt = 100_000), start()),
      mend: () => (forge.cutsAt = undefined),
    },
    {
      name: 'A mirror whose packs are garbled',
      expected: 'completed',
      cause: () => (garble(home.mirror(repo), 0), start()),
    },
    {
      ...{ name: 'A mirror with a few wrong bytes inside a file', expected: 'completed' },
      cause: () => (garble(home.mirror(repo), 0.5), start()),
    },
    {
      ...{ name: 'A corrupt record', expected: 'RECORD_UNREADABLE' },
      cause: () => whileWorking((id) => writeFileSync(home.record(id), '{"version":1,"id"')),
      isWorkKept: ({ workspace = '' }) => until(() => readFileSync(join(workspace, 'work'), 'utf8') === 'done\n'),
    },
    {
      ...{ name: 'A killed agentctl', expected: 'PROCESS_LOST', isWorkKept: hasSnapshot },
      cause: () => whileWorking(() => process.kill(liveProcesses(agent)[0]?.parent ?? NaN, 'SIGKILL') && 'stays'),
    },
  ];

  const figures: Figure[] = [];
  for (const { name, expected, cause, mend, isWorkKept } of all) {
    const launch = await cause();
    const began = performance.now();
    const result = await launch.result();
    const seconds = (performance.now() - began) / 1000;
    await mend?.();
    const outcome = result.failure?.code ?? result.state;
    const next = await (await start()).result();
    const troubles = Object.entries({
      'its work is lost': !(await (isWorkKept?.(result) ?? Promise.resolve(true)).catch(() => false)),
      'what was stored is harmed': !(await slipway.get(stored.id).diff()).includes('+stored'),
      'the next launch fails': next.state !== 'completed' || next.head !== head,
    }).flatMap(([trouble, isSo]) => (isSo ? [trouble] : []));
    const isMet = outcome === expected && seconds <= DEADLINE_S && troubles.length === 0;
    if (!isMet) console.error(name, result.failure, result.warnings, next.failure);
    const value = [`${outcome} in ${seconds.toFixed(1)} s`, ...troubles].join('; ');
    figures.push({ name, value, target: `${expected} within ${DEADLINE_S} s`, isMet });
  }
  return figures;
}

/** Overwrites some bytes of each large pack, at this fraction of its length. */
function garble(mirror: string, at: number): void {
  const folder = join(mirror, 'objects/pack');
  const packs = readdirSync(folder).flatMap((name) => (name.endsWith('.pack') ? [join(folder, name)] : []));
  for (const path of packs.filter((pack) => statSync(pack).size > 100_000)) {
    const bytes = readFileSync(path);
    const start = Math.floor(bytes.length * at);
    chmodSync(path, 0o600);
    writeFileSync(path, bytes.fill(0xff, start, start + 64));
  }
}
