import { randomUUID } from 'node:crypto';
import { variablesIn } from '../../contract/config.ts';
import type { Profile } from '../../contract/profile.ts';
import { localMachine } from '../../system/local-machine.ts';
import { catalogueOf } from '../agents/catalogue.ts';
import { select } from '../env/filter.ts';
import { keptRandom, type Host } from '../host.ts';
import { createLinks } from '../machines/links.ts';
import { reachMachine } from '../workspaces/machine.ts';
import { remoteMachine } from '../machines/remote-machine.ts';

/** Does what a launch does to get its machine, says what it found there, and removes the machine again. */
export async function tryExecutor(
  { home, config, env }: Pick<Host, 'home' | 'config' | 'env'>,
  name: string,
  profile: Profile,
) {
  const id = `doctor-${randomUUID()}`;
  const host = {
    id: await keptRandom(home.hostId, 6),
    home,
    config,
    machine: localMachine(env),
    marker: id,
    env,
    plainEnv: select(env, (it) => !variablesIn(config).includes(it)),
  };
  const links = createLinks(host, () => false);
  const link = links.to(id, { name, profile, isForStranger: true });
  try {
    const root = await reachMachine(link, { id, name, provision: config.timing.provision, startedAt: Date.now() });
    const machine = remoteMachine(link);
    const { PATH = '' } = await machine.env();
    const agents = [];
    for (const [agent, { command }] of catalogueOf(config))
      if (await machine.findProgram(command[0] ?? '', PATH)) agents.push(agent);
    return `${name} has git and Node, and works in ${root}. Its agents: ${agents.join(', ') || 'none'}.`;
  } finally {
    links.closeAll();
    await link.carrier.machines?.destroy(id).catch(() => undefined);
  }
}
