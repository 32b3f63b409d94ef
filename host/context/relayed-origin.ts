import { join } from 'node:path';
import { localPath } from '../../contract/repo.ts';
import { allOf } from '../../system/promises.ts';
import type { ConfigEntry } from '../env/git-config.ts';
import { lookAhead, withMirror, type Mirror } from '../cache/mirrors.ts';
import { listPackFiles, packsOf, readFrom } from '../git/objects.ts';
import { pullSources } from './selection.ts';
import { configSection } from '../git/settings.ts';
import { stepsOf } from '../lifecycle/perform.ts';
import { openRun, type Run } from './run-context.ts';
import { carryFile } from '../git/transfer.ts';

/** Whether the worker asks origin, in its own ways, and sends the answer to the launch's machine. */
export function isOriginSent({ place, record, request }: Run): boolean {
  if (!place.link) return false;
  const isThere = record.remote?.profile.fetch === 'executor' || request.prepare !== undefined;
  return localPath(request.repo) !== undefined || !isThere;
}

/** As `withMirror`, for a mirror on the launch's machine, whoever fills it. */
export function withOrigin<T>(run: Run, use: (mirror: Mirror) => Promise<T>): Promise<T> {
  return isOriginSent(run) ? withMirror(run.onHost, (mirror) => sendMirror(run, mirror, use)) : withMirror(run, use);
}

/** Has the worker ask origin before the step that needs the answer has begun. It ends with the run. */
export function lookAheadAtOrigin(run: Run): void {
  const { host, record, runId, request } = run;
  if (request.executor === 'worktree' || request.prepare !== undefined) return;
  const isOnHost = isOriginSent(run);
  const look = (signal: AbortSignal) =>
    lookAhead(openRun(host, record, runId, { signal, isOnHost, failsAs: 'CLONE_FAILED' }));
  if (isOnHost || !run.place.link) host.jobs.join(`${stepsOf(runId)}ahead`, look).catch(() => undefined);
}

async function sendMirror<T>(run: Run, mirror: Mirror, use: (mirror: Mirror) => Promise<T>): Promise<T> {
  const { host, machine, onHost, request } = run;
  const { path: source, cuts } = mirror;
  const head = (await host.machine.read(join(source, 'HEAD'))) ?? '';
  const path = run.place.mirror(request.repo);
  const send = async () => {
    const packs = await listPackFiles(host.machine, source);
    const there = (await machine.list(packsOf(path))) ?? [];
    const carry = (ending: string) =>
      allOf(
        packs
          .filter((name) => name.endsWith(ending) && !there.includes(name))
          .map((name) => carryFile(onHost, join(packsOf(source), name), run, join(packsOf(path), name))),
      );
    const replace = async () => {
      // Git takes a pack for whole once it has an index.
      await carry('.pack');
      await carry('.idx');
      // Only now, since launches there may be reading what a repack has replaced.
      await allOf(
        there.filter((name) => !packs.includes(name)).map((name) => machine.remove(join(packsOf(path), name))),
      );
    };
    await allOf([
      replace(),
      ...[path, standIn(run)].map((gitDir) =>
        cuts.length > 0
          ? machine.write(join(gitDir, 'shallow'), `${cuts.join('\n')}\n`)
          : machine.remove(join(gitDir, 'shallow')),
      ),
      writeStandIn(run, { ...mirror, path }, head),
    ]);
    return use({ ...mirror, path });
  };
  return host.repositories(path, send, run.signal);
}

/** Has git there fetch from the copy that was sent, in place of origin. */
export function toStandIn(run: Run): ConfigEntry[] {
  return spellingsOfOrigin(run).map((url) => [`url.file://${encodeURI(standIn(run))}.insteadOf`, url]);
}

/** The first is the one to clone by: `git clone` looks for a plain path before it rewrites anything. */
export function spellingsOfOrigin({ place, request: { repo } }: Run): [string, ...string[]] {
  return place.link && repo.startsWith('/') ? [`file://${repo}`, repo] : [repo];
}

function standIn({ scratch }: Run): string {
  return join(scratch, 'origin.git');
}

/** A repository with origin's refs, as of this launch's last look, over the objects that launches share. */
function writeStandIn(run: Run, { path, refs }: Mirror, head: string): Promise<unknown> {
  const { machine, request } = run;
  const gitDir = standIn(run);
  const names = new Map(pullSources(request).map(({ local, remote }) => [local, remote]));
  const packed = [...refs].map(([ref, object]) => `${object} ${names.get(ref) ?? ref}\n`);
  const [anyObject = ''] = refs.values();
  const config = [
    configSection('core', undefined, { repositoryFormatVersion: '1', bare: 'true' }),
    configSection('extensions', undefined, { objectFormat: anyObject.length === 64 ? 'sha256' : 'sha1' }),
    configSection('uploadpack', undefined, { allowFilter: 'true', allowAnySHA1InWant: 'true' }),
  ];
  return allOf([
    machine.write(join(gitDir, 'HEAD'), head),
    machine.write(join(gitDir, 'config'), config.join('')),
    machine.write(join(gitDir, 'packed-refs'), packed.join('')),
    machine.makeFolder(join(gitDir, 'refs')),
    readFrom(machine, gitDir, [path]),
  ]);
}
