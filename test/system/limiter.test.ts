import { setImmediate } from 'node:timers/promises';
import { expect, test } from '@jest/globals';
import { createLimiter } from '../../system/limiter.ts';

test('slow work holds up only its own slot, and a wait that is aborted takes none', async () => {
  const [limit, { signal }, aborted] = [createLimiter(2), new AbortController(), new AbortController()];
  const started: string[] = [];
  const finish = new Map<string, () => void>();
  const run = (name: string, waitSignal = signal) =>
    limit(() => new Promise<void>((resolve) => started.push(name) && finish.set(name, resolve)), waitSignal);
  void Promise.all([run('slow'), run('a'), run('never', aborted.signal).catch(() => undefined), run('b'), run('c')]);
  aborted.abort();
  for (const [name, expected] of Object.entries({ a: 'slow a', b: 'slow a b', c: 'slow a b c' })) {
    await setImmediate();
    expect(started.join(' ')).toBe(expected);
    finish.get(name)?.();
  }
});
