/** Stops waiting when the signal aborts, and rejects with its reason. The work itself goes on. */
export async function unlessAborted<T>(work: Promise<T>, signal: AbortSignal | undefined): Promise<T> {
  let abandon = (): void => undefined;
  const aborted = new Promise<never>((_, reject) => {
    abandon = () => {
      reject(signal?.reason as Error);
    };
  });
  if (signal?.aborted) abandon();
  signal?.addEventListener('abort', abandon);
  try {
    return await Promise.race([aborted, work]);
  } finally {
    signal?.removeEventListener('abort', abandon);
  }
}

/** As `Promise.all`, but it leaves nothing running: it waits for all, and then throws the first one's error. */
export async function allOf<T extends readonly unknown[] | []>(
  works: T,
): Promise<{ -readonly [K in keyof T]: Awaited<T[K]> }> {
  for (const settled of await Promise.allSettled(works)) if (settled.status === 'rejected') throw settled.reason;
  return Promise.all(works);
}
