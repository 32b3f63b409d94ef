import { setTimeout as sleep } from 'node:timers/promises';
import type { Listed, ListOptions } from '../contract/list.ts';
import { DEFAULT_LIST_LIMIT, listLaunches, type EndedLaunches } from './list.ts';
import { isOutage, type Session } from './session.ts';

const INTERVAL_MS = 1000;
/** How many running launches are looked at for a question, if the page is full. */
const MAX_RUNNING = 1000;

/** Yields a page of launches every second. Those that need input come first, even if they are too old for the page. */
export async function* watchLaunches(session: Session, options: ListOptions): AsyncGenerator<Listed[]> {
  const ended: EndedLaunches = new Map();
  for (let isDown = false; ;) {
    try {
      const page = await listLaunches(session, options, ended);
      const mayHaveMore =
        page.length >= (options.limit ?? DEFAULT_LIST_LIMIT) && (options.state ?? 'running') === 'running';
      const running = { ...options, state: 'running', limit: MAX_RUNNING, after: page.at(-1)?.cursor } as const;
      const older = mayHaveMore ? await listLaunches(session, running) : [];
      isDown = false;
      yield [...[...page, ...older].filter(({ question }) => question), ...page.filter(({ question }) => !question)];
    } catch (error) {
      if (!isOutage(error)) throw error;
      if (!isDown) session.notify('Temporal is unreachable. Waiting for the server to come back.');
      isDown = true;
    }
    await sleep(INTERVAL_MS, undefined, { signal: session.signal });
  }
}
