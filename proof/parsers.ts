import assert from 'node:assert/strict';
import { once } from 'node:events';
import { createServer } from 'node:net';
import { PassThrough, Readable } from 'node:stream';
import fc from 'fast-check';
import { addAcpUpdate } from '../agentctl/agents/formats/acp.ts';
import { FORMATS } from '../agentctl/agents/headless.ts';
import { createEventLogger, type EventHandlers } from '../agentctl/agents/event-logger.ts';
import { gitCredential } from '../agentctl/credentials/git-helper.ts';
import type { Log } from '../agentctl/log.ts';
import { readRequestFile } from '../cli/request/read-file.ts';
import { parseConfig } from '../contract/config.ts';
import { readDocument } from '../contract/document.ts';
import { invalidRequest, LaunchFailure } from '../contract/failure.ts';
import { parseRequest } from '../contract/parse-request.ts';
import { findPlaceholders } from '../contract/placeholders.ts';
import { requestSchema } from '../contract/request.ts';
import { agentResultSchema } from '../contract/result.ts';
import { parseCommandCall } from '../contract/terminal.ts';
import { createRpc } from '../system/rpc.ts';
import { receive } from '../system/messages.ts';

const VALID = { repo: 'https://example.com/a/b', agent: { command: ['true'] } };

/** Generates text mostly from a grammar's tokens, which exercises more of its parser than random characters do. */
const textOf = (...pieces: string[]) =>
  fc
    .array(
      fc.oneof({ weight: 6, arbitrary: fc.constantFrom(...pieces) }, fc.string({ unit: 'binary', maxLength: 3 })),
      {
        maxLength: 30,
        size: 'max',
      },
    )
    .map((chosen) => chosen.join(''));

function valueOf(keys: string[], text: fc.Arbitrary<string>) {
  const scalar = fc.oneof(text, fc.constantFrom(...keys), fc.integer(), fc.double(), fc.boolean(), fc.constant(null));
  const mapping = (of: fc.Arbitrary<unknown>) =>
    fc.dictionary(fc.constantFrom(...keys, '__proto__'), of, { maxKeys: 4 });
  const { value } = fc.letrec((tie) => ({
    value: fc.oneof({ maxDepth: 3 }, scalar, mapping(tie('value')), fc.array(tie('value'), { maxLength: 3 })),
  }));
  return mapping(value);
}

const words = (text: string) => text.split(' ');
const names = textOf(
  ...words('https:// ssh:// file:// git@ host : / @ .git .. - % %ff [ ] # ? 1 s ms pull/7 refs/heads/ origin/'),
  ' ',
  '\n',
);
const fields = [
  ...Object.keys(requestSchema.shape),
  ...words('command name prompt script keyFiles ref sourceUrl headBranch headSha'),
];
const settings = words(
  'executors credentials agents gateway cache timing monitor owners type docker ssh host port url tls app maxSize image',
);
const yaml = textOf(
  ...fields.map((field) => `${field}: `),
  ...words('{ } [ ] , " \' # &a *a <<: ? | > - !!binary --- // /* \uFEFF 0o7 ~'),
  ' ',
  '\n',
  '\r\n',
  '\t',
);
const shell = textOf(
  ...words(
    "{{ }} {{workspace.path}} {{repository.setup_script}} {{worktree.x}} ' \" ` \\ $ $( $(( ${ ( ) } # <<EOF <<'E' <<- EOF case esac #!/bin/sh",
  ),
  ' ',
  '\n',
);
const events = words(
  'type subtype message content text result error usage item part data delta role status input tool_use tool_result assistant ' +
    'tool_call session_id thread_id sessionId total_cost_usd input_tokens output_tokens tokens stats state permission_denials ' +
    'turn.completed item.completed agent_message step_finish assistant.message sessionUpdate agent_message_chunk rawInput',
);

/**
 * Returns undefined if the parser rejects its input with an `INVALID_*` failure. Any other error is a bug, and is
 * rethrown.
 */
function ignoreInvalid<T>(parse: () => T): T | undefined {
  try {
    return parse();
  } catch (error) {
    if (error instanceof LaunchFailure && error.code.startsWith('INVALID_')) return undefined;
    throw error;
  }
}

function splitAt<T extends string | Buffer>(whole: T, offsets: number[]): T[] {
  const ends = [...offsets.map((at) => at % (whole.length + 1)).sort((a, b) => a - b), whole.length];
  return ends.map((end, index) => whole.slice(ends[index - 1] ?? 0, end) as T);
}
const splitOffsets = fc.array(fc.nat(), { maxLength: 5 });

async function readFrames(pieces: Iterable<Buffer>) {
  const [stream, received] = [new PassThrough(), [] as object[]];
  receive(stream, (message) => received.push(message));
  Readable.from(pieces).pipe(stream);
  await once(stream, 'close');
  return { received, isComplete: stream.readableEnded };
}

function parseAgentOutput(event: EventHandlers['event'], pieces: Iterable<string>, keepsRaw = true) {
  const views = { raw: '', readable: '' };
  const channel: Log['channel'] = (_, view = 'raw') => ({
    write: (text) => void (views[view] += keepsRaw || view !== 'raw' ? text : ''),
    flush() {},
  });
  const { channels, transcript } = createEventLogger({ channel } as Log, [], { event });
  for (const piece of pieces) channels.stdout.write(piece);
  channels.stdout.flush();
  return { ...views, report: transcript.report() };
}

/** Runs the git credential helper against a fake agentctl, which returns the helper's request as the token. */
async function runCredentialHelper(input: AsyncIterable<unknown>): Promise<string> {
  process.env.SLIPWAY_LEASE = `/tmp/slipway-fuzz-${process.pid}.sock`;
  const credential = (want: object) => ({ username: 'asked', token: encodeURIComponent(JSON.stringify(want)) });
  const server = createServer((socket) => receive(socket, createRpc(socket, { credential }).onMessage));
  await once(server.listen(process.env.SLIPWAY_LEASE), 'listening');
  return gitCredential('get', input).finally(() => server.close());
}

export const PARSERS: Record<string, fc.IRawProperty<unknown>> = {
  Requests: fc.property(valueOf(fields, names), (given) => {
    const request = ignoreInvalid(() => parseRequest({ ...VALID, ...given }));
    // The worker parses the SDK's parsed request again, so a second parse must change nothing.
    if (request) assert.deepEqual(parseRequest(JSON.parse(JSON.stringify(request))), request);
  }),
  'Request files': fc.property(fc.oneof(yaml.map(Buffer.from), fc.uint8Array()), (bytes) => {
    ignoreInvalid(() => parseRequest(readDocument(bytes, (problem) => invalidRequest('file', problem))));
  }),
  Configuration: fc.property(
    valueOf(settings, names),
    (given) => void ignoreInvalid(() => parseConfig(given, 'config')),
  ),
  "The gateway's calls": fc.property(valueOf(words('command env size columns rows attach'), names), (given) => {
    ignoreInvalid(() => parseCommandCall(given));
  }),
  Placeholders: fc.property(shell, (script) => {
    for (const { key, start, end } of ignoreInvalid(() => findPlaceholders('prepare', script)) ?? [])
      assert.equal(script.slice(start + 2, end - 2).trim(), key);
  }),
  "Git's credential protocol": fc.asyncProperty(
    textOf(...words('protocol= host= path= url= = https a.b \r'), '\n'),
    splitOffsets,
    async (text, offsets) => {
      const fields = new Map(
        text
          .split('\n')
          .map((line) => line.split(/=(.*)/s, 2) as [string, string | undefined])
          .filter(([, value]) => value !== undefined),
      );
      const url = `${fields.get('protocol') ?? ''}://${fields.get('host') ?? ''}/${fields.get('path') ?? ''}`;
      const expected = `username=asked\npassword=${encodeURIComponent(JSON.stringify({ url }))}\n`;
      assert.equal(await runCredentialHelper(Readable.from(splitAt(text, offsets))), expected);
    },
  ),
  "agentctl's frames": fc.asyncProperty(
    fc.array(valueOf(events, names), { maxLength: 4 }),
    fc.uint8Array(),
    splitOffsets,
    async (sent, junk, offsets) => {
      const lines = sent.map((message) => `${JSON.stringify(message)}\n`);
      const { received } = await readFrames(splitAt(Buffer.concat([Buffer.from(lines.join('')), junk]), offsets));
      assert.deepEqual(
        received.slice(0, sent.length),
        lines.map((line) => JSON.parse(line)),
      );
    },
  ),
  "Agents' streams": fc.property(
    fc.constantFrom(...Object.values(FORMATS), addAcpUpdate),
    fc.array(fc.oneof({ weight: 5, arbitrary: valueOf(events, names).map((it) => JSON.stringify(it)) }, yaml), {
      maxLength: 6,
    }),
    splitOffsets,
    (format, lines, offsets) => {
      const { raw, report } = parseAgentOutput(format, splitAt(lines.join('\n'), offsets));
      assert.equal(raw, lines.join('\n'));
      agentResultSchema.parse(JSON.parse(JSON.stringify(report)));
    },
  ),
} as never;

function* endless<T>(piece: T, count = Infinity): Generator<T> {
  for (let sent = 0; sent < count; sent++) yield piece;
}
const megabyte = () => 'x'.repeat(2 ** 20);
const parsing = (text: string) => async () => parseRequest(readDocument(Buffer.from(text), Error));
const aliases = words('a b c d e f g h i').map(
  (name, at, all) => `${name}: &${name} [${(at ? `*${all[at - 1]},` : 'x,').repeat(9)}]`,
);

/** Each input exceeds a limit, and must be rejected with a message that matches `expectedError`. */
export const OVERSIZED_INPUTS: Record<string, { feed: () => Promise<unknown>; expectedError: RegExp }> = {
  'An endless request file': { feed: () => readRequestFile('/dev/zero'), expectedError: /over the limit/ },
  'A request of 10 MB': {
    feed: async () => parseRequest({ ...VALID, setup: megabyte().repeat(10) }),
    expectedError: /over the limit/,
  },
  'Aliases that make a billion values': { feed: parsing(aliases.join('\n')), expectedError: /alias/ },
  'A file nested a million deep': { feed: parsing('['.repeat(1_000_000)), expectedError: /over the limit/ },
  'A file of 300,000 values': { feed: parsing(`repo: [${'a, '.repeat(300_000)}]`), expectedError: /over the limit/ },
  'A request nested 50,000 deep': {
    feed: async () => parseRequest({ ...VALID, env: JSON.parse('['.repeat(50_000) + ']'.repeat(50_000)) }),
    expectedError: /^(?:env|request): /,
  },
  'A script of 20,000 open substitutions': {
    feed: async () => parseRequest({ ...VALID, setup: `${'"$('.repeat(20_000)}'{{workspace.path}}` }),
    expectedError: /^setup: /,
  },
  'An endless credential request from git': {
    feed: () => runCredentialHelper(Readable.from(endless(megabyte()))),
    expectedError: /is longer than/,
  },
  'An endless frame': {
    feed: async () =>
      assert.ok((await readFrames(endless(Buffer.from(megabyte())))).isComplete, 'The stream was closed.'),
    expectedError: /was closed/,
  },
  "An agent's line of 200 MB": {
    feed: async () => assert.fail(parseAgentOutput(FORMATS.claude, endless(megabyte(), 200), false).readable),
    expectedError: /only in the raw log/,
  },
};
