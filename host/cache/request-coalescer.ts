import { unlessAborted } from '../../system/promises.ts';
import type { KeyedMutex } from '../../system/keyed-mutex.ts';

interface Round<Want, Answer> {
  wants: Want[];
  answer: Promise<Answer>;
  /** That of the caller whose work it is. */
  signal: AbortSignal;
}

export interface Call<Want, Answer> {
  /** Rounds with this in common take turns. */
  place: string;
  /** Only callers with this in common share a round. */
  party: string;
  want: Want;
  signal: AbortSignal;
  work: (wants: Want[]) => Promise<Answer>;
}

export type Rounds<Want, Answer> = (call: Call<Want, Answer>) => Promise<Answer>;

/** Does one piece of work for all who asked before it began. Whoever asks later waits for the next, so no answer is stale. */
export function createRounds<Want, Answer>(turns: KeyedMutex): Rounds<Want, Answer> {
  const waiting = new Map<string, Round<Want, Answer>>();

  function open(key: string, { place, signal, work }: Call<Want, Answer>): Round<Want, Answer> {
    const wants: Want[] = [];
    const close = () => waiting.get(key) === round && waiting.delete(key);
    const begin = () => {
      close();
      return work(wants);
    };
    const round: Round<Want, Answer> = { wants, signal, answer: turns(place, begin, signal).finally(close) };
    waiting.set(key, round);
    return round;
  }

  return async (call) => {
    const key = `${call.place}\0${call.party}`;
    for (;;) {
      const round = waiting.get(key) ?? open(key, call);
      round.wants.push(call.want);
      try {
        // The caller whose work it is waits until that has let go.
        return await (round.signal === call.signal ? round.answer : unlessAborted(round.answer, call.signal));
      } catch (error) {
        // One caller's stop is no answer for the others.
        if (call.signal.aborted || !round.signal.aborted) throw error;
      }
    }
  };
}
