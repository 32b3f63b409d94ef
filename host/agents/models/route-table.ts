import { createHash } from 'node:crypto';
import type { ModelRoute } from '../../../proxy/protocol.ts';

export type RouteTable = ReturnType<typeof createRouteTable>;

/**
 * Collects the routes of one run's agent. The same `seed` gives the same placeholders, so a restarted worker can give
 * them to a new proxy. They say nothing about the keys.
 */
export function createRouteTable(proxyUrl: string, seed: string) {
  const routes: ModelRoute[] = [];
  const placeholders = new Map<string, string>();
  return {
    routes,
    /** Lets `key` be used at `upstream`. Returns what the agent gets in place of the two. */
    add(upstream: string, key: string): { url: string; placeholder: string } {
      const digest = createHash('sha256').update(`${seed} ${placeholders.size}`).digest('hex');
      const placeholder = placeholders.get(key) ?? `slipway-placeholder-${digest.slice(0, 32)}`;
      placeholders.set(key, placeholder);
      let route = routes.find((candidate) => candidate.upstream === upstream);
      if (!route) routes.push((route = { name: `model-${routes.length + 1}`, upstream, keys: [] }));
      route.keys.push({ placeholder, key });
      return { url: `${proxyUrl}/${route.name}`, placeholder };
    },
  };
}
