/**
 * For the Node processes that tests start. Most live for a few seconds, so optimising code and collecting garbage while
 * modules load cost them more than they save.
 */
export const NODE_FLAGS = [
  '--no-opt',
  '--min-semi-space-size=32',
  '--max-semi-space-size=32',
  '--initial-old-space-size=256',
];
