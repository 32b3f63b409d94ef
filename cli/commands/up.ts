import { findHome } from '../../system/home.ts';
import { serverAddresses } from '../../system/services.ts';
import type { Context } from '../context/context.ts';
import { table } from '../io/format.ts';
import { startStack } from '../stack/stack.ts';

export default async function up({ env, output }: Context, { restart }: { restart?: boolean }): Promise<void> {
  const home = findHome(env);
  const { server, worker } = await startStack(home, env, { restart, notify: output.note });
  const { address, ui } = serverAddresses(server);
  const rows = [
    ['Temporal', address],
    ['UI', ui],
    ['Gateway', worker.gateway],
    ['Data', home.root],
  ];
  const pids = { server: server.process.pid, worker: worker.process.pid };
  output.report({ address, ui, gateway: worker.gateway, home: home.root, pids }, table(rows).join('\n'));
}
