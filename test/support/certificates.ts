import { execFileSync } from 'node:child_process';

/** A certificate for 127.0.0.1 that is its own authority, in two files that start with `stem`. */
export function makeCertificate(stem: string) {
  const files = { certFile: `${stem}.crt`, keyFile: `${stem}.key` };
  const key = ['-newkey', 'ec', '-pkeyopt', 'ec_paramgen_curve:P-256', '-nodes', '-keyout', files.keyFile];
  const names = ['-subj', '/CN=localhost', '-addext', 'subjectAltName=IP:127.0.0.1,DNS:localhost'];
  const use = ['-addext', 'basicConstraints=critical,CA:FALSE'];
  execFileSync('openssl', ['req', '-x509', ...key, ...names, ...use, '-out', files.certFile], { stdio: 'ignore' });
  return files;
}
