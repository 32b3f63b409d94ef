import { milliseconds } from '../../contract/duration.ts';
import type { Profile } from '../../contract/profile.ts';
import { lastLines } from '../../contract/text.ts';
import { createKeyedMutex } from '../../system/keyed-mutex.ts';
import { inherited } from '../env/filter.ts';
import { MACHINE_ROOTS, notOnPath, type Carrier, type Harbour, type ShellOptions } from './driver.ts';
import { docker } from './drivers/docker.ts';
import { kubernetes } from './drivers/kubernetes.ts';
import { sprites } from './drivers/sprites.ts';
import { ssh } from './drivers/ssh.ts';
import { WORKER_MARKER } from '../git/settings.ts';
import type { Host } from '../host.ts';
import { Abandoned } from '../runtime/jobs.ts';
import { createLink, type Link } from './link.ts';
import { packParcel, type Parcel } from './agentctl-bundle.ts';

export type Links = ReturnType<typeof createLinks>;

export interface Destination extends ShellOptions {
  name: string;
  profile: Profile;
  /** Slipway's folder there, where it is known from before. */
  root?: string;
}

type Base = Pick<Host, 'id' | 'home' | 'config' | 'machine' | 'marker' | 'env' | 'plainEnv'>;

const CARRIERS = { docker, ssh, kubernetes, sprites };

/** An sshd drops connections once ten are logging in. */
const LANES = 8;
const COMMAND_MS = 60_000;

/** This worker's links to remote machines, one for each launch. `isAwaited`: its machine is waited for through an outage. */
export function createLinks(host: Base, isAwaited: (id: string) => boolean) {
  const links = new Map<string, Link>();
  const env = { ...inherited(host.plainEnv), SSH_ASKPASS_REQUIRE: 'never' };
  let parcel: Promise<Parcel> | undefined;
  const carriers = new Map<string, Carrier>();
  const lanes = createKeyedMutex();
  let dials = 0;
  let isClosed = false;

  const run: Harbour['run'] = async (argv, { signal = AbortSignal.timeout(COMMAND_MS), input } = {}) => {
    const { status, stdout, stderr } = await host.machine.run({
      argv,
      input,
      cwd: '/',
      env: { ...env, [WORKER_MARKER]: host.marker },
      signal,
    });
    if (status === 0) return stdout.trim();
    throw new Error(status === 'missing' ? notOnPath(argv[0]) : lastLines(stderr));
  };

  function carrierOf(profile: Profile): Carrier {
    const harbour = { hostId: host.id, env, home: host.home, run, variable: (name: string) => host.env[name] };
    const key = JSON.stringify(profile);
    const carrier = carriers.get(key) ?? CARRIERS[profile.type](profile as never, harbour);
    carriers.set(key, carrier);
    return carrier;
  }

  function drop(id: string): void {
    links.get(id)?.close(new Abandoned());
    links.delete(id);
  }

  return {
    to(id: string, { name, profile, root, isForStranger }: Destination): Link {
      const known = links.get(id);
      if (known) return known;
      const carrier = carrierOf(profile);
      const usual = carrier.machines ? MACHINE_ROOTS : ['~/.slipway'];
      const link = createLink({
        ...{ id, carrier, isForStranger, profile: name, owner: `${host.id} ${id}`, path: profile.path ?? [] },
        roots: [...(root === undefined ? [] : [root]), ...(profile.root === undefined ? usual : [profile.root])],
        inLane: (dial) => lanes(`${name} ${dials++ % LANES}`, dial),
        parcel: () => (parcel ??= packParcel()),
        patienceMs: () => (isAwaited(id) ? milliseconds(host.config.timing.hostLost) : 0),
      });
      links.set(id, link);
      if (isClosed) drop(id);
      return link;
    },
    drop,
    /** Has the next use start afresh, unless a stream is open: a terminal may be on it. */
    refresh(id: string) {
      if (!links.get(id)?.current()) drop(id);
    },
    closeAll() {
      isClosed = true;
      [...links.keys()].forEach(drop);
    },
  };
}
