import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from '@jest/globals';
import { execa } from 'execa';
import { parseConfig } from '../../contract/config.ts';
import { readDocument } from '../../contract/document.ts';
import { ROOT } from '../support/sandbox.ts';

interface Service {
  ports?: { host_ip: string; target: number }[];
  volumes?: { type: string; source: string }[];
}

test("the Compose file is valid, publishes on loopback only, and agrees with the worker's configuration", async () => {
  const { stdout } = await execa('docker-compose', ['config', '--format', 'json'], { cwd: ROOT });
  const services: Record<string, Service> = JSON.parse(stdout).services;
  const ports = Object.values(services).flatMap((service) => service.ports ?? []);
  expect(ports.map(({ host_ip }) => host_ip)).toEqual(['127.0.0.1', '127.0.0.1', '127.0.0.1']);
  const mounts = Object.values(services).flatMap((service) => service.volumes ?? []);
  expect(mounts.filter(({ type, source }) => type === 'bind' && !existsSync(source))).toEqual([]);

  const config = parseConfig(readDocument(readFileSync(join(ROOT, 'docker/config.yaml')), Error), 'config.yaml');
  expect(services.worker?.ports).toMatchObject([{ target: config.gateway.port }]);
});
