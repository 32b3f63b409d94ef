import { randomBytes } from 'node:crypto';
import { mkdirSync } from 'node:fs';
import { afterAll, beforeAll } from '@jest/globals';
import { parseConfig } from '../../contract/config.ts';
import { localMachine } from '../../system/local-machine.ts';
import type { Machine } from '../../system/machine.ts';
import { killTransports, startSharedExecutors } from './remote.ts';
import { useSandbox } from './sandbox.ts';

/** An executor's `Machine`, with no launch on it. */
export function useMachine(executor: string) {
  const cleanups: (() => unknown)[] = [];
  // Before the sandbox's own hook, which removes the folder.
  afterAll(async () => {
    for (const cleanup of cleanups.reverse()) await cleanup();
  });
  const sandbox = useSandbox();
  const opened = {
    machine: localMachine(sandbox.env) as Machine,
    /** Ends the connection to a remote machine, as a broken network does. Returns how many streams it ended. */
    disconnect: () => 0,
  };

  beforeAll(async () => {
    if (executor === 'local') return;
    // Imported here, so that a run on `local` does not load them.
    const { createLinks } = await import('../../host/machines/links.ts');
    const { provisionMachine } = await import('../../host/machines/provision.ts');
    const { remoteMachine } = await import('../../host/machines/remote-machine.ts');
    mkdirSync(sandbox.home.root, { recursive: true });
    const shared = await startSharedExecutors(sandbox);
    cleanups.push(shared.close);
    const [id, config, { home, env }] = [
      randomBytes(6).toString('hex'),
      parseConfig({ executors: shared.profiles }, 'config'),
      sandbox,
    ];
    const { machine } = opened;
    const links = createLinks({
      hostId: id,
      home,
      config,
      env,
      machine,
      marker: id,
      shouldReconnect: () => true,
      agentCommands: () => [],
    });
    const link = links.to(id, { name: executor, profile: config.executors[executor], isUntrusted: false });
    cleanups.push(() => link.driver.machines?.destroy(id), links.closeAll);
    await provisionMachine(link, { id, name: executor, timeout: config.timing.provision, startedAt: Date.now() });
    opened.machine = remoteMachine(link);
    opened.disconnect = () => killTransports(process.pid) + shared.sprites.cut();
  });
  return opened;
}
