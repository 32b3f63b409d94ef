import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, expect, test } from '@jest/globals';
import { execa } from 'execa';
import { writeFiles } from './support/git.ts';
import { ROOT, useSandbox } from './support/sandbox.ts';

const sandbox = useSandbox();

/** What a file may not do, the rule that must catch it, and the files that do it. Each imports only a type. */
const VIOLATIONS: [title: string, rule: string, imports: Record<string, string>][] = [
  ['a higher layer', 'host-imports-only-lower-layers', { 'host/git/up.ts': '../cache/leaf.ts' }],
  ['its own layer', 'host-imports-only-lower-layers', { 'host/agents/side.ts': '../scripts/leaf.ts' }],
  ['host.ts', 'host-imports-only-lower-layers', { 'host/operations/top.ts': '../host.ts' }],
  ['anything, from a folder in no layer', 'host-folder-has-no-layer', { 'host/new/a.ts': '../env/leaf.ts' }],
  ['a folder above it', 'imports-of-system', { 'system/up.ts': '../host/env/leaf.ts' }],
  ['more of agentctl than its protocol', 'imports-of-host', { 'host/env/inner.ts': '../../agentctl/leaf.ts' }],
  ['a file that imports it', 'no-cycle-among-files', { 'client/a.ts': './b.ts', 'client/b.ts': './a.ts' }],
  [
    'a folder that imports its folder',
    'no-cycle-among-folders',
    { 'cli/one/a.ts': '../two/leaf.ts', 'cli/two/a.ts': '../one/leaf.ts' },
  ],
  ['a file of its parent folder', 'subfolder-imports-its-parent', { 'worker/gateway/a.ts': '../leaf.ts' }],
  ['Node, from the contract', 'no-node-in-contract', { 'contract/a.ts': 'node:fs' }],
];
const ALLOWED = { 'host/context/down.ts': '../git/leaf.ts', 'host/processes/a.ts': '../../agentctl/protocol.ts' };

let found: { rule: string; from: string }[];

beforeAll(async () => {
  const files: Record<string, string> = {};
  const imports = Object.entries<string>(Object.assign({}, ALLOWED, ...VIOLATIONS.map(([, , files]) => files)));
  for (const [path, target] of imports) {
    if (target.startsWith('.')) files[join(path, '..', target)] ??= 'export type T = 1;\n';
    files[path] = `import type { T as Other } from '${target}';\nexport type T = Other;\n`;
  }
  const cwd = sandbox.path('source');
  writeFiles(cwd, files);
  const args = ['.', '--config', join(ROOT, '.dependency-cruiser.js'), '--output-type', 'json'];
  const { stdout } = await execa(join(ROOT, 'node_modules/.bin/depcruise'), args, { cwd });
  const { violations } = JSON.parse(stdout).summary as { violations: { rule: { name: string }; from: string }[] };
  found = violations.map(({ rule, from }) => ({ rule: rule.name, from }));
});

test.each(VIOLATIONS)('the linter refuses a file that imports %s', (_, rule, imports) => {
  const culprits = found.filter((it) => it.rule === rule).map(({ from }) => from);
  expect(culprits.filter((from) => Object.keys(imports).some((path) => path.startsWith(from)))).not.toEqual([]);
});

test("the linter allows a lower layer, and agentctl's protocol", () => {
  expect(found.filter(({ from }) => from in ALLOWED)).toEqual([]);
});

// Each workflow evaluates the bundle's modules anew and keeps its own copy, so a library there slows down every launch.
test("the workflows bundle no library but those of Temporal's SDK", () => {
  const bundle = readFileSync(join(ROOT, 'dist/bundles/workflows.js'), 'utf8');
  const packages = bundle.match(/(?<=^\/\*\*\*\/ ".*node_modules\/)[^/]+/gm);
  expect(new Set(packages)).toEqual(new Set(['@temporalio', 'long', 'ms', 'nexus-rpc']));
});
