import type { Duplex } from 'node:stream';

/** Joins two connections. Each direction ends by itself, and a connection that breaks takes the other with it. */
export function splice(one: Duplex, other: Duplex): void {
  for (const [from, to] of [
    [one, other],
    [other, one],
  ] as const) {
    // After an orderly end, `to` may still have data to send.
    const onClose = () => (from.readableEnded ? to.end(() => to.destroy()) : to.destroy());
    from.on('error', () => undefined).on('close', onClose);
    if (from.destroyed) onClose();
    else from.pipe(to);
  }
}
