import { HAS_BUBBLEWRAP } from '../contract/fleet.ts';
import type { Host } from '../host/host.ts';
import { hasBubblewrap } from '../host/sandbox/unavailable.ts';
import type { Fleet } from './fleet.ts';

/**
 * Whether this host leaves launches on the executor `sandbox` to others: because another host has a profile of that
 * name, or has the bubblewrap that this one lacks. If no host has it, this one takes the launch, and says why it fails.
 */
export function leavesSandboxToOthers({ config, env }: Pick<Host, 'config' | 'env'>, fleet: Fleet): boolean {
  if ('sandbox' in config.executors) return false;
  const others = fleet.knownProfiles();
  return others.includes('sandbox') || (others.includes(HAS_BUBBLEWRAP) && !hasBubblewrap(env));
}
