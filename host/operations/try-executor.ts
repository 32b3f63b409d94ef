import { randomUUID } from 'node:crypto';
import type { Profile } from '../../contract/profile.ts';
import type { Home } from '../../system/home.ts';
import { localMachine } from '../../system/local-machine.ts';
import { catalogueOf } from '../agents/catalogue.ts';
import type { WorkerSettings } from '../env/worker-settings.ts';
import { createLinks } from '../machines/links.ts';
import { provisionMachine } from '../machines/provision.ts';
import { remoteMachine } from '../machines/remote-machine.ts';
import { readHostId } from '../records/random-value.ts';

/** For `doctor`: provisions a machine as a launch would, describes what it has, and removes it again. */
export async function tryExecutor(worker: WorkerSettings & { home: Home }, name: string, profile: Profile) {
  const { home, config, env } = worker;
  const id = `doctor-${randomUUID()}`;
  const hostId = await readHostId(home);
  const links = createLinks({
    ...worker,
    hostId,
    machine: localMachine(env),
    marker: id,
    shouldReconnect: () => false,
    agentCommands: () => [...catalogueOf(config).values()].map(({ command }) => command),
  });
  const link = links.to(id, { name, profile, isUntrusted: true });
  try {
    const root = await provisionMachine(link, { id, name, timeout: config.timing.provision, startedAt: Date.now() });
    const machine = remoteMachine(link);
    const { PATH = '' } = await machine.env();
    const agents = [];
    for (const [agent, { command }] of catalogueOf(config))
      if (await machine.findProgram(command[0] ?? '', PATH)) agents.push(agent);
    const place = link.driver.installation ? 'can contain a launch' : `works in ${root}`;
    return `${name} has git and Node, and ${place}. Its agents: ${agents.join(', ') || 'none'}.`;
  } finally {
    links.closeAll();
    await link.driver.machines?.destroy(id).catch(() => undefined);
  }
}
