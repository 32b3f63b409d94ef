import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { freePort } from './ports.ts';
import { until } from './wait.ts';

export type S3Server = Awaited<ReturnType<typeof startS3>>;

const [ACCESS_KEY, SECRET_KEY] = ['the-access-key', 'the-secret-key-of-the-storage'];
const PARTS = ['master', 'volume', 'filer', 's3'];

/** A real S3 server on loopback, SeaweedFS, with the bucket `work`. */
export async function startS3() {
  const root = mkdtempSync(join(tmpdir(), 'slipway-s3-'));
  const identity = {
    name: 'test',
    credentials: [{ accessKey: ACCESS_KEY, secretKey: SECRET_KEY }],
    actions: ['Admin'],
  };
  writeFileSync(join(root, 's3.json'), JSON.stringify({ identities: [identity] }));
  const ports = new Map<string, number>();
  for (const part of PARTS) for (const name of [`${part}.port`, `${part}.port.grpc`]) ports.set(name, await freePort());
  const flags = [
    ...['-ip=127.0.0.1', '-ip.bind=127.0.0.1', `-dir=${root}`, '-master.telemetry=false', '-master.electionTimeout=1s'],
    ...['-master.volumeSizeLimitMB=1000', '-volume.max=20', '-s3', `-s3.config=${root}/s3.json`, '-s3.port.iceberg=0'],
    ...[`-filer.localSocket=${root}/filer.sock`, `-s3.localSocket=${root}/s3.sock`],
    ...[...ports].map(([name, port]) => `-${name}=${port}`),
  ];
  const server = spawn('weed', ['server', ...flags], { cwd: root, env: { PATH: process.env.PATH }, stdio: 'ignore' });
  await once(server, 'spawn');

  const endpoint = `http://127.0.0.1:${ports.get('s3.port')}`;
  const filer = `http://127.0.0.1:${ports.get('filer.port')}`;
  const master = `http://127.0.0.1:${ports.get('master.port')}`;
  const succeeds = (url: string, init?: RequestInit) =>
    fetch(url, init).then(
      ({ status }) => status < 500 && status !== 406,
      () => false,
    );
  // A bucket is a folder of the filer. Once it has a volume, the master refuses writes for its first 15 s.
  await until(() => succeeds(`${filer}/buckets/work/first`, { method: 'PUT', body: Buffer.alloc(2000) }));
  await until(() => succeeds(`${master}/dir/assign?collection=work`));
  await until(() => succeeds(endpoint));
  return {
    /** The variables for a worker. With them, it never asks a cloud's metadata service for a login. */
    env: { AWS_ACCESS_KEY_ID: ACCESS_KEY, AWS_SECRET_ACCESS_KEY: SECRET_KEY, AWS_EC2_METADATA_DISABLED: 'true' },
    settings: (prefix: string) => ({ url: `s3://work/${prefix}`, endpoint }),
    /** An object's bytes as they are stored. */
    readRaw: async (key: string) => Buffer.from(await (await fetch(`${filer}/buckets/work/${key}`)).arrayBuffer()),
    /** While it is paused, the server takes connections and answers nothing. */
    pause: () => server.kill('SIGSTOP'),
    unpause: () => server.kill('SIGCONT'),
    async close() {
      if (server.kill('SIGKILL')) await once(server, 'exit');
      rmSync(root, { recursive: true, force: true });
      for (const part of PARTS)
        rmSync(`/tmp/seaweedfs-${part}-grpc-${ports.get(`${part}.port.grpc`)}.sock`, { force: true });
    },
  };
}
