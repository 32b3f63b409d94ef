import { findHome } from '../../system/home.ts';
import type { Context } from '../context/context.ts';
import { stopStack } from '../stack/stack.ts';

export default async function down({ env, output }: Context): Promise<void> {
  const stopped = await stopStack(findHome(env), output.note);
  output.report(
    { stopped },
    stopped ? 'Stopped the embedded stack. Agents keep running.' : 'The embedded stack is not running.',
  );
}
