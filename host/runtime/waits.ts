import { EventEmitter } from 'node:events';
import type { Waiter } from '../../system/waits.ts';

export type Waits = ReturnType<typeof createWaits>;

/** Most waits are over in a moment. Only those that last this long are shown. */
const SHOW_AFTER_MS = 1000;

/**
 * What each workflow run's work on this host is waiting for, and git's progress. It is kept apart from the activities,
 * because work may begin before its activity, and goes on when that times out.
 */
export function createWaits() {
  const shown = new Set<{ runId: string; subject: string }>();
  const progress = new Map<string, string>();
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
    /** `undefined` means that the step has ended. */
    setProgress(runId: string, text: string | undefined): void {
      if (text === undefined) return void progress.delete(runId);
      progress.set(runId, text);
      changes.emit(runId);
    },
    progressOf: (runId: string) => progress.get(runId),
    /** Calls `onChange` whenever either may have changed, until the returned function is called. */
    watch(runId: string, onChange: () => void) {
      changes.on(runId, onChange);
      return () => changes.off(runId, onChange);
    },
  };
}
