import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { describe, expect, test } from '@jest/globals';
import { Ajv2020 } from 'ajv/dist/2020.js';
import { parse as parseYaml } from 'yaml';
import { createOutput } from '../cli/io/output.ts';
import { createProgram } from '../cli/program.ts';
import { parseConfig } from '../contract/config.ts';
import { readDocument } from '../contract/document.ts';
import { FAILURE_CODES } from '../contract/failure.ts';
import { parseRepoConfig, parseRequest } from '../contract/parse-request.ts';
import { SETUP_KEY, VALUE_KEYS } from '../contract/placeholders.ts';
import { requestSchema } from '../contract/request.ts';
import { resultSchema } from '../contract/result.ts';
import { createMetrics } from '../host/runtime/metrics.ts';
import { ROOT } from './support/sandbox.ts';

const pages = [
  'README.md',
  ...readdirSync(join(ROOT, 'docs'), { recursive: true, encoding: 'utf8' }).flatMap((name) =>
    name.endsWith('.md') ? `docs/${name}` : [],
  ),
];
const read = (path: string) => readFileSync(join(ROOT, path), 'utf8');
const matches = (text: string, pattern: RegExp) => [...text.matchAll(pattern)].map(([, group = '']) => group);
const document = (text: string) => readDocument(Buffer.from(text), Error);
const { commands } = createProgram({ output: createOutput(false), env: {}, command: [] });

describe.each(pages)('%s', (page) => {
  test('has no broken link', () => {
    const anchorsOf = (path: string) =>
      matches(read(path), /^#+ (.*)/gm).map((title) =>
        title
          .toLowerCase()
          .replace(/[^\w -]/g, '')
          .replaceAll(' ', '-'),
      );
    const broken = matches(read(page), /\]\((?!https?:)([^)]+)\)/g).filter((link) => {
      const [file = '', anchor] = link.split('#');
      const path = file === '' ? page : join(dirname(page), file);
      return !existsSync(join(ROOT, path)) || (anchor !== undefined && !anchorsOf(path).includes(anchor));
    });
    expect(broken).toEqual([]);
  });

  test('shows only commands and flags that exist', () => {
    const unknown = matches(read(page), /(?:^|`|\$ )slipway ([a-z][^`\n]*)/gm).filter((line) => {
      const [name, ...words] = (line.split(' -- ')[0] ?? '').replace(/'[^']*'/g, '').split(' ');
      const flags = commands.find((command) => command.name() === name)?.options.map(({ long }) => long);
      return !flags || words.some((word) => word.startsWith('--') && ![...flags, '--', '--help'].includes(word));
    });
    expect(unknown).toEqual([]);
  });
});

test('every YAML example is a valid request, or a valid configuration', () => {
  const examples = [
    read('examples/request.yaml'),
    ...pages.flatMap((page) => matches(read(page), /^```yaml\n([^]*?)^```/gm)),
  ];
  expect(examples.length).toBeGreaterThan(3);
  for (const text of examples.filter((example) => !/^# (?:role|network-policy)\.yaml/.test(example))) {
    const parse = text.startsWith('# .slipway.yaml') ? parseRepoConfig : parseRequest;
    expect(() =>
      text.startsWith('# config.yaml') ? parseConfig(document(text), text) : parse(document(text)),
    ).not.toThrow();
  }
});

describe.each([
  { file: 'config.yaml', name: 'config', good: 'timing: { drain: 0 }', bad: 'logs: { maxSize: 5 }' },
  { file: '.slipway.yaml', name: 'repo-config', good: 'env: { CI: true, PORT: 80 }', bad: 'timeouts: { setup: 5 }' },
])('the JSON Schema of $file', ({ file, name, good, bad }) => {
  const validate = new Ajv2020({ strict: false, useDefaults: true }).compile(
    JSON.parse(read(`dist/schemas/${name}.json`)),
  );
  const errorsIn = (text: string) => (validate(parseYaml(text)) ? [] : validate.errors);

  test("accepts the manual's examples and its own defaults, as an editor reads them", () => {
    const examples = pages.flatMap((page) => matches(read(page), /^```yaml\n([^]*?)^```/gm));
    const own = examples.filter((text) => text.startsWith(`# ${file}`));
    expect(own).not.toEqual([]);
    expect([...own, good].flatMap(errorsIn)).toEqual([]);
  });

  test('refuses a number without its unit', () => expect(errorsIn(bad)).not.toEqual([]));
});

test.each([
  ['docs/failures.md', FAILURE_CODES],
  ['docs/requests.md', [...Object.keys(requestSchema.shape), ...Object.keys(resultSchema.shape)]],
  ['docs/scripts.md', [...VALUE_KEYS, SETUP_KEY].map((key) => `{{${key}}}`)],
  [
    'docs/operations.md',
    createMetrics()
      .registry.getMetricsAsArray()
      .map(({ name }) => name),
  ],
  ['docs/commands.md', commands.map((command) => command.name())],
])('%s names all that there is', (page, names) => {
  expect(names.filter((name) => !read(page).includes(`\`${name}`))).toEqual([]);
});
