import { existsSync, readFileSync } from 'node:fs';
import { expect, test } from '@jest/globals';
import { execa } from 'execa';
import { parseConfig } from '../../contract/config.ts';
import { readDocument } from '../../contract/document.ts';
import { ROOT } from '../support/sandbox.ts';

interface Service {
  ports?: { host_ip: string; target: number }[];
  volumes?: { type: string; source: string }[];
}

test.each([
  ['docker-compose.yml', undefined],
  ['docker-compose.yml docker/storage.yml', 'http://storage:8333'],
])("%s is valid, publishes on loopback only, and agrees with the worker's configuration", async (files, endpoint) => {
  const flags = files.split(' ').flatMap((file) => ['-f', file]);
  const { stdout } = await execa('docker-compose', [...flags, 'config', '--format', 'json'], { cwd: ROOT });
  const services: Record<string, Service> = JSON.parse(stdout).services;
  const ports = Object.values(services).flatMap((service) => service.ports ?? []);
  expect(ports.map(({ host_ip }) => host_ip)).toEqual(['127.0.0.1', '127.0.0.1', '127.0.0.1']);
  const mounts = Object.values(services).flatMap((service) => service.volumes ?? []);
  expect(mounts.filter(({ type, source }) => type === 'bind' && !existsSync(source))).toEqual([]);

  const file = services.worker?.volumes?.find(({ type }) => type === 'bind')?.source ?? '';
  const config = parseConfig(readDocument(readFileSync(file), Error), 'config.yaml');
  expect([config.storage?.endpoint, 'storage' in services]).toEqual([endpoint, endpoint !== undefined]);
  expect(services.worker?.ports).toMatchObject([{ target: config.gateway.port }]);
});
