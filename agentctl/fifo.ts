import { execFileSync } from 'node:child_process';

/** Makes named pipes, which Node cannot. Its own "pipes" are sockets, on which `echo >/dev/stderr` fails. */
export function makeFifos(paths: string[]): void {
  execFileSync('mkfifo', ['-m', '600', ...paths], { env: { PATH: `/usr/bin:/bin:${process.env.PATH ?? ''}` } });
}
