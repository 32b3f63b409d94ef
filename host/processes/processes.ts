import { basename, dirname, join } from 'node:path';
import type { Config } from '../../contract/config.ts';
import { bytes } from '../../contract/size.ts';
import type { Home } from '../../system/home.ts';
import type { CredentialBroker } from '../credentials/broker.ts';
import type { Location } from '../machines/location.ts';
import { runIdOfSupervisor } from '../records/turns.ts';
import { createAgentctlConnections } from './connections.ts';
import { copiedOutput, directOutput, sharedOutput } from './output.ts';
import { createRemoteLogs } from './remote-logs.ts';
import { createSupervisorClient, type SupervisorClient } from './supervisor.ts';

/** The scripts, agents and commands of all launches, on any machine. */
export interface Processes {
  /** A run's own agentctl has the run's id as `supervisorId`. Work outside a run uses another id. */
  supervisor: (location: ProcessLocation, supervisorId: string, signal?: AbortSignal) => SupervisorClient;
  /**
   * Stops a launch's agentctls without its record, by listing their folders. Errors of single agentctls are ignored.
   */
  stopAll: (location: ProcessLocation, options?: StopAllOptions) => Promise<void>;
  /** Stops copying a launch's remote output, before its log is removed. */
  stopFollowing: (launchId: string) => Promise<void>;
  /** Disconnects from every agentctl, and leaves the processes running. */
  disconnect: () => Promise<void>;
}

type ProcessLocation = Pick<Location, 'launchId' | 'machine' | 'scratch' | 'link'>;

interface StopAllOptions {
  signal?: AbortSignal;
  /** Default: every agentctl is stopped. */
  shouldStop?: (supervisorId: string) => Promise<boolean>;
}

interface ProcessDependencies {
  home: Home;
  config: Pick<Config, 'timing' | 'logs'>;
  /** The values to mask in output. */
  secrets: () => string[];
  brokerFor: CredentialBroker['brokerFor'];
}

export function createProcesses({
  home,
  config: { timing, logs },
  secrets,
  brokerFor,
}: ProcessDependencies): Processes {
  const remoteLogs = createRemoteLogs(home);
  // An agentctl's folder is …/<launch name>/runs/<supervisor id>, so a run can be stopped even if its record is
  // unreadable.
  const supervisorsFolder = ({ scratch }: ProcessLocation) => join(scratch, 'runs');
  const connections = createAgentctlConnections((folder) =>
    brokerFor(basename(dirname(dirname(folder))), basename(folder)),
  );

  const supervisor: Processes['supervisor'] = (location, supervisorId, signal = new AbortController().signal) => {
    const { launchId, machine, link } = location;
    const folder = join(supervisorsFolder(location), supervisorId);
    const logFolder = join(supervisorsFolder(location), runIdOfSupervisor(supervisorId));
    const source = { launchId, machine, folder: logFolder };
    const output = link
      ? (logFolder === folder ? copiedOutput : sharedOutput)(remoteLogs, source, secrets)
      : directOutput(home.log(launchId), secrets);
    return createSupervisorClient({
      connections,
      machine,
      folder,
      output,
      timing,
      maxLogBytes: bytes(logs.maxSize),
      signal,
    });
  };

  return {
    supervisor,
    async stopAll(location, { signal, shouldStop = () => Promise.resolve(true) } = {}) {
      for (const supervisorId of (await location.machine.list(supervisorsFolder(location))) ?? []) {
        if (!(await shouldStop(supervisorId))) continue;
        await supervisor(location, supervisorId, signal)
          .stop()
          .catch(() => undefined);
      }
    },
    stopFollowing: (launchId) => remoteLogs.stopFollowing(launchId),
    disconnect() {
      connections.closeAll();
      return remoteLogs.stopFollowing();
    },
  };
}
