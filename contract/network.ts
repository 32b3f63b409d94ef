import * as z from 'zod';
import { parseHost } from './hosts.ts';
import { strictObject } from './object-schemas.ts';

const MAX_HOSTS = 200;

const hostList = z
  .array(
    z
      .string()
      .refine(
        (text) => parseHost(text) !== undefined,
        'must be a host with no scheme and no path, such as example.com, *.example.com or example.com:8443.',
      ),
  )
  .max(MAX_HOSTS);

export const networkSchema = strictObject({
  /**
   * The hosts that the launch may reach at any time: `name`, `*.name`, or either with `:port`. Without a port, 80 and
   * 443 are open. A loopback or private address must be listed as `address:port`.
   * @default the profile's `egress.allow`, else none
   */
  allow: hostList.optional().describe('The hosts that the launch may reach: name, *.name or host:port.'),
  /**
   * More hosts for the checkout and the scripts. They close when the agent starts.
   * @default the profile's `egress.setup`, else none
   */
  setup: hostList.optional().describe('More hosts, which close when the agent starts.'),
});

export const egressSchema = strictObject({
  /**
   * The `network.allow` of a request that has none.
   * @default []
   */
  allow: hostList.optional(),
  /**
   * The `network.setup` of a request that has none.
   * @default []
   */
  setup: hostList.optional(),
  /**
   * A request may list only hosts that these patterns, `allow` or `setup` cover.
   * @default a request may list any host
   */
  ceiling: hostList.optional(),
});
