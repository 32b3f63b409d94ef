/**
 * A deadline that checks the wall clock every few seconds. One long timer would not work: timers stop while the machine
 * sleeps, and overflow after 24 days.
 */
export function createDeadline(onExpired: () => void) {
  let timer: NodeJS.Timeout | undefined;
  const watch = (at: number) => {
    if (Date.now() >= at) onExpired();
    else timer = setTimeout(watch, Math.min(at - Date.now(), 5000), at);
  };
  return {
    set(timeoutMs: number | undefined) {
      clearTimeout(timer);
      if (timeoutMs !== undefined) timer = setTimeout(watch, 0, Date.now() + timeoutMs);
    },
  };
}

/**
 * Calls `onIdle` once `lastActiveAt` is `idleMs` ago, unless the returned function has been called. It uses the clock of
 * `performance.now()`, so the time in which the machine sleeps does not count.
 */
export function watchIdleness(idleMs: number | undefined, lastActiveAt: () => number, onIdle: () => void) {
  let timer: NodeJS.Timeout | undefined;
  const watch = (limitMs: number) => {
    const leftMs = lastActiveAt() + limitMs - performance.now();
    if (leftMs <= 0) onIdle();
    else timer = setTimeout(watch, Math.min(leftMs, 5000), limitMs);
  };
  if (idleMs !== undefined) timer = setTimeout(watch, 0, idleMs);
  return () => {
    clearTimeout(timer);
  };
}
