import type { Slipway } from '../../client/index.ts';
import type { Environment } from '../../system/home.ts';
import type { Output } from '../io/output.ts';

/** What every command is given. */
export interface Context {
  output: Output;
  env: Environment;
  /** The words after `--`. */
  command: string[];
}

export async function withSlipway<T>({ env, output }: Context, use: (slipway: Slipway) => Promise<T>): Promise<T> {
  // Loaded late, so that a bad request is refused without waiting for Temporal's client.
  const { connect } = await import('../../client/index.ts');
  const slipway = await connect({ env, onNotice: output.note });
  try {
    return await use(slipway);
  } finally {
    await slipway.close();
  }
}
