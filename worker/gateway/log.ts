import { pipeline } from 'node:stream/promises';
import { invalidRequest } from '../../contract/failure.ts';
import { OFFSET_HEADER } from '../../contract/log.ts';
import type { Host } from '../../host/host.ts';
import { readLog } from '../../host/records/log.ts';
import type { Exchange } from './exchange.ts';

/** Streams a launch's log as NDJSON. The query may have `run`, `offset` and `follow`. */
export async function sendLog(
  host: Pick<Host, 'home' | 'records'>,
  { id, query, response, signal }: Exchange,
): Promise<void> {
  const integerParameter = (name: string) => {
    const value = query.get(name);
    if (value !== null && !/^\d{1,15}$/.test(value)) throw invalidRequest(name, 'must be a whole number.');
    return value === null ? undefined : Number(value);
  };
  const run = integerParameter('run');
  const { runs } = await host.records.require(id);
  const first = runs[(run ?? 1) - 1];
  if (!first) throw invalidRequest('run', `must be from 1 to ${runs.length}.`);

  const offset = integerParameter('offset') ?? first.logOffset;
  response.writeHead(200, { 'content-type': 'application/x-ndjson', [OFFSET_HEADER]: offset }).flushHeaders();
  await pipeline(readLog(host, id, { offset, run, follow: query.get('follow') === 'true', signal }), response);
}
