// Installs dependencies and builds, if either is missing or out of date. It must work before any dependency is
// installed.
import { execFileSync } from 'node:child_process';
import { readdirSync, readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';

process.chdir(join(import.meta.dirname, '..'));
const changedAt = (path) => statSync(path, { throwIfNoEntry: false })?.mtimeMs ?? 0;
const npm = (...args) => execFileSync('npm', args, { stdio: ['ignore', process.stderr, 'inherit'] });

if (changedAt('package-lock.json') > changedAt('node_modules/.package-lock.json')) npm('ci', '--ignore-scripts');

const folders = [...JSON.parse(readFileSync('tsconfig.json', 'utf8')).include, 'scripts'];
const sources = folders.flatMap((folder) => readdirSync(folder, { recursive: true }).map((file) => join(folder, file)));
const builtAt = changedAt('dist/schemas/result.json');
if ([...sources, 'package-lock.json'].some((path) => changedAt(path) > builtAt)) npm('run', '--silent', 'build');
