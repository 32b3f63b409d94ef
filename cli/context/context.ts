import type { Slipway } from '../../client/index.ts';
import type { Environment } from '../../system/home.ts';
import type { Output } from '../io/output.ts';

/** The first argument of every command. */
export interface Context {
  output: Output;
  env: Environment;
  /** The arguments after `--`. */
  command: string[];
}

export async function withSlipway<T>({ env, output }: Context, use: (slipway: Slipway) => Promise<T>): Promise<T> {
  // Import the SDK only now, so that an invalid request is rejected without the delay of loading Temporal's client.
  const { connect } = await import('../../client/index.ts');
  const slipway = await connect({ env, onNotice: output.note });
  try {
    return await use(slipway);
  } finally {
    await slipway.close();
  }
}
