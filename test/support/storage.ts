import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from '@jest/globals';
import * as z from 'zod';
import type { StorageService } from '../../host/storage/objects/storage.ts';
import { claimLaunch, findStoredLaunch } from '../../host/storage/listing.ts';
import { probeStorage } from '../../host/storage/probe.ts';
import type { Home } from '../../system/home.ts';
import { git } from './git.ts';
import { until } from './wait.ts';

export const recordOf = (home: Home, id: string) => JSON.parse(readFileSync(home.record(id), 'utf8'));

/** Waits until the launch's latest checkpoint has a file, and returns that checkpoint's record. */
export function checkpointWith(home: Home, id: string, path: string) {
  return until(() => {
    const { checkpoint } = recordOf(home, id);
    return checkpoint?.snapshot.files.some((file) => file.path === path) && checkpoint;
  });
}

/** Waits until the host has noted an upload that includes the launch's latest checkpoint, which must have that file. */
export function storedCheckpointWith(home: Home, id: string, path: string) {
  const note = join(home.launch(id), 'uploaded.json');
  return until(async () => {
    const { snapshot } = await checkpointWith(home, id, path);
    return existsSync(note) && JSON.parse(readFileSync(note, 'utf8')).manifest.git?.commits.includes(snapshot.commit);
  });
}

export const fileOf = (snapshot: { repo: string; commit: string } | undefined, path: string) =>
  git(snapshot?.repo, 'show', `${snapshot?.commit}:${path}`);

/** The tests that every kind of storage must pass. `connect` gives an empty one. */
export function testBackend(connect: () => Promise<StorageService>, scratchPath: () => string) {
  const { signal } = new AbortController();

  test('passes the probe of doctor, and is empty afterwards', async () => {
    const service = await connect();
    expect(await probeStorage(service, signal)).toContain('has conditional writes');
    expect(await service.open(signal).list('probes/')).toEqual([]);
  });

  test('returns a large object whole, lists by prefix, and knows what is missing', async () => {
    const storage = (await connect()).open(signal);
    const parts = Array.from({ length: 18 }, (_, index) => Buffer.alloc(1024 * 1024, index));
    await storage.write(
      'a/b/large',
      (async function* () {
        yield* parts;
      })(),
    );
    await storage.writeJson('a/bc/small', { value: 'ü' });
    const path = scratchPath();
    await storage.download(['a/b/large'], path);
    expect(readFileSync(path).equals(Buffer.concat(parts))).toBe(true);
    expect((await storage.list('a/b/')).map(({ key }) => key)).toEqual(['a/b/large']);
    expect(await storage.readJson('a/bc/small', z.unknown())).toEqual({ value: 'ü' });
    await storage.remove(['a/b/large', 'a/never']);
    expect([await storage.readJson('a/b/large', z.unknown()), await storage.list('a/b/')]).toEqual([undefined, []]);
    await expect(storage.download(['a/b/large'], path)).rejects.toMatchObject({ code: 'STORAGE_UNREADABLE' });
  });

  test('gives a launch one owner, however many hosts race for it', async () => {
    const storage = (await connect()).open(signal);
    await storage.writeJson('launches/id/run/owners/1', { host: 'a', hostId: 'a', createdAt: 1, executor: 'local' });
    await storage.writeJson('launches/id/run/1/manifest', {});
    for (let round = 2; round < 4; round++) {
      const launch = await findStoredLaunch(storage, 'id', 'a');
      const hosts = Array.from({ length: 3 }, (_, index) => ({ host: 'host', hostId: `${round}-${index}` }));
      const owners = await Promise.all(hosts.map((host) => claimLaunch(storage, launch, host)));
      const found = await findStoredLaunch(storage, 'id');
      expect([found?.ownerNumber, owners]).toEqual([round, hosts.map(() => found?.owner)]);
    }
    expect(await findStoredLaunch(storage, 'id', 'a host that never had it')).toBeUndefined();
  });
}
