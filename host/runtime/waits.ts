import { EventEmitter } from 'node:events';
import type { Waiter } from '../../system/waits.ts';

export type Waits = ReturnType<typeof createWaits>;

/** Most waits are over in a moment. Only those that last this long are shown. */
const SHOW_AFTER_MS = 1000;

/**
 * What each workflow run's work on this host is waiting for. It is kept apart from the activities, because work goes on
 * when its activity times out, and the next activity must show the same wait.
 */
export function createWaits() {
  const shown = new Set<{ runId: string; subject: string }>();
  const changes = new EventEmitter();

  return {
    reporterFor:
      (runId: string): NonNullable<Waiter['onWait']> =>
      (subject) => {
        const wait = { runId, subject };
        const timer = setTimeout(() => {
          shown.add(wait);
          changes.emit(runId);
        }, SHOW_AFTER_MS).unref();
        return () => {
          clearTimeout(timer);
          if (shown.delete(wait)) changes.emit(runId);
        };
      },
    /** The run's latest wait. Where one wait is part of another, that is the more specific one. */
    subjectOf: (runId: string) => [...shown].findLast((wait) => wait.runId === runId)?.subject,
    /** Calls `onChange` whenever that may have changed, until the returned function is called. */
    watch(runId: string, onChange: () => void) {
      changes.on(runId, onChange);
      return () => changes.off(runId, onChange);
    },
  };
}
