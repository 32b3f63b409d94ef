import type { Profile } from '../../../contract/profile.ts';
import { lastLines } from '../../../contract/text.ts';
import type { Home } from '../../../system/home.ts';
import type { Machine } from '../../../system/machine.ts';
import { withoutWorkerVariables } from '../../env/filter.ts';
import { withoutConfiguredVariables, type WorkerSettings } from '../../env/worker-settings.ts';
import { WORKER_MARKER } from '../../git/settings.ts';
import { dockerDriver } from './docker.ts';
import { notOnPath, type DriverContext, type ExecutorDriver } from './driver.ts';
import { kubernetesDriver } from './kubernetes.ts';
import { sandboxDriver } from './sandbox.ts';
import { spritesDriver } from './sprites.ts';
import { sshDriver } from './ssh.ts';

export interface DriverDependencies extends WorkerSettings, Pick<DriverContext, 'agentCommands'> {
  hostId: string;
  home: Home;
  /** The worker's host. */
  machine: Machine;
  /** Marks this worker's child processes. */
  marker: string;
}

const DRIVERS = {
  sandbox: sandboxDriver,
  docker: dockerDriver,
  ssh: sshDriver,
  kubernetes: kubernetesDriver,
  sprites: spritesDriver,
};

const COMMAND_TIMEOUT_MS = 60_000;

/** Returns a function that gives the driver for a profile. Equal profiles share one driver. */
export function createDriverRegistry(
  dependencies: DriverDependencies & Pick<DriverContext, 'agentctlPackages'>,
): (profile: Profile) => ExecutorDriver {
  const { hostId, home, machine, marker, agentCommands, agentctlPackages } = dependencies;
  const env = { ...withoutWorkerVariables(withoutConfiguredVariables(dependencies)), SSH_ASKPASS_REQUIRE: 'never' };
  const context: DriverContext = {
    hostId,
    home,
    cache: dependencies.config.cache,
    env,
    machine,
    agentCommands,
    agentctlPackages,
    variable: (name) => dependencies.env[name],
    async run(argv, { signal = AbortSignal.timeout(COMMAND_TIMEOUT_MS), input } = {}) {
      const command = { argv, input, cwd: '/', env: { ...env, [WORKER_MARKER]: marker }, signal };
      const { status, stdout, stderr } = await machine.run(command);
      if (status === 0) return stdout.trim();
      throw new Error(status === 'missing' ? notOnPath(argv[0]) : lastLines(stderr));
    },
  };

  const drivers = new Map<string, ExecutorDriver>();
  return (profile) => {
    const key = JSON.stringify(profile);
    const driver = drivers.get(key) ?? DRIVERS[profile.type](profile as never, context);
    drivers.set(key, driver);
    return driver;
  };
}
