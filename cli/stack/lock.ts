import { LaunchFailure } from '../../contract/failure.ts';
import { releaseReserve } from '../../system/disk-reserve.ts';
import type { Home } from '../../system/home.ts';
import { withFileLock } from '../../system/lock.ts';
import { withDeadline } from '../../system/promises.ts';

export type Notify = (notice: string) => void;

const SUBJECT = 'another command that is starting or stopping the embedded stack';
const NOTICE_AFTER_MS = 3000;
/** Longer than an installation of the Temporal CLI and a start take together, at their limits. */
const MAX_WAIT_MS = 10 * 60_000;

/** Runs `work` while no other command starts or stops the whole stack, or its server. */
export async function withStackLock<T>(
  home: Home,
  name: 'stack' | 'server',
  notify: Notify,
  work: () => Promise<T>,
): Promise<T> {
  await releaseReserve(home, 'stop');
  const onWait = (subject: string) => {
    const timer = setTimeout(notify, NOTICE_AFTER_MS, `Waiting for ${subject}.`);
    return () => {
      clearTimeout(timer);
    };
  };
  const reason = new LaunchFailure('TEMPORAL_UNAVAILABLE', `Gave up waiting for ${SUBJECT}.`, {
    hint: 'That command may be suspended. Continue it, or end it.',
  });
  return withDeadline(new AbortController().signal, { ms: MAX_WAIT_MS, reason }, (signal) =>
    withFileLock(home.lock(name), work, { subject: SUBJECT, signal, onWait }),
  );
}
