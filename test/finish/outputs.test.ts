import { expect, test } from '@jest/globals';
import { readDocument } from '../../contract/document.ts';
import { parseRequest } from '../../contract/parse-request.ts';
import { parseJsonFile } from '../../host/checks/json-schema.ts';
import { PARROT } from '../support/programs.ts';
import { sh, useInProcessSite } from '../support/site.ts';

const site = useInProcessSite({ config: () => ({ agents: PARROT }) });
const schema = { type: 'object', required: ['score'], properties: { score: { type: 'integer', maximum: 5 } } };

test('a missing or invalid output is fed back, also if git ignores it, and the result has the parsed value', async () => {
  const SCRIPT = `printf x >>turns.log; case $(cat turns.log) in xx) echo '{"score": 9}';; xxx) printf '\\357\\273\\277{"score": 4}\\r\\n';; *) exit;; esac >out.log`;
  const request = { repo: site.remote().path, env: { SCRIPT }, agent: { name: 'parrot', prompt: 'Score it' } };
  const result = await site.run({
    ...request,
    outputSchemas: { 'out.log': schema },
    check: { attempts: 3, script: 'echo checked' },
  });
  expect(result).toMatchObject({
    state: 'completed',
    outputValues: { 'out.log': { score: 4 } },
    check: { attempts: 3 },
  });
  const log = await site.log(result.id);
  expect(log).toContain(
    `Write the file out.log, as JSON that is valid for this JSON Schema: ${JSON.stringify(schema)}`,
  );
  expect(log.match(/out\.log (?:is|does).*|checked$/gm)).toEqual([
    expect.stringContaining('is not JSON'),
    'out.log does not match its schema: /score must be <= 5.',
    'checked',
  ]);
});

test('in the end an invalid output fails the launch, and a schema that cannot be used starts nothing', async () => {
  const repo = site.remote().path;
  const results = await Promise.all(
    [schema, { type: 'objekt' }, { $ref: 'http://127.0.0.1:1/schema' }].map((it) =>
      site.run({ repo, agent: sh('touch work'), outputSchemas: { 'out.json': it } }),
    ),
  );
  const invalid = { failure: { code: 'INVALID_REQUEST', field: 'outputSchemas.out.json' } };
  const missing = {
    code: 'OUTPUT_INVALID',
    message: expect.stringContaining('out.json was not read: there is no such file'),
  };
  expect(results).toMatchObject([{ failure: missing, snapshot: { fileCount: 1 } }, invalid, invalid]);
});

test.each([
  ['a pattern that backtracks', { pattern: '^(a+)+$' }, JSON.stringify(`${'a'.repeat(50)}!`), 'within 1000 ms'],
  ['deep nesting', {}, '['.repeat(100) + ']'.repeat(100), 'nested more than 64'],
  [
    'draft 7',
    { $schema: 'http://json-schema.org/draft-07/schema#', items: [{ type: 'string' }] },
    '[1]',
    '/0 must be string',
  ],
])('validation copes with %s', async (_, it, text, problem) => {
  await expect(parseJsonFile(text, it, [])).rejects.toThrow(problem);
});

test('a secret that an escape hides in the file is masked in the value', async () => {
  expect(await parseJsonFile('["the-\\u0073ecret"]', {}, ['the-secret'])).toEqual(['***']);
});

test('a schema in a request file keeps its numbers and booleans, and its size is limited', () => {
  const file = 'repo: /r\nagent: { command: [x] }\noutputSchemas:\n  out.json: { maximum: 5, enum: [null, true, "1"] }';
  const request = parseRequest(readDocument(Buffer.from(file), Error));
  expect(request.outputSchemas).toEqual({ 'out.json': { maximum: 5, enum: [null, true, '1'] } });
  expect(() => parseRequest({ ...request, outputSchemas: { a: { title: 'x'.repeat(40_000) } } })).toThrow(
    'over the limit',
  );
});
