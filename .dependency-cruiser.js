// The import rules of the source, which `npm run lint` checks. docs/architecture.md explains the layers.

/** The layers of host/, from the lowest to the highest. A folder may import only from the layers before its own. */
export const HOST_LAYERS = [
  ['env', 'records', 'runtime'],
  ['git', 'sandbox', 'usage', 'mcp'],
  ['machines', 'credentials', 'cache', 'worktrees'],
  ['processes', 'proxy', 'forges'],
  ['context'],
  ['scripts', 'agents', 'snapshots', 'terminals', 'ports'],
  ['checkout', 'start', 'steering', 'storage'],
  ['workspaces', 'delivery'],
  ['spares', 'sync', 'companions', 'checks', 'publishing', 'checkpoints'],
  ['lifecycle'],
  ['ownership'],
  ['operations'],
  ['host.ts'],
];

/** What each top-level folder may import, beside itself. */
const MAY_IMPORT = {
  contract: [],
  system: ['contract'],
  agentctl: ['contract', 'system'],
  proxy: ['contract', 'system'],
  host: ['contract', 'system', 'agentctl/protocol.ts', 'proxy/protocol.ts', 'proxy/ledger.ts'],
  activities: ['contract', 'system', 'host'],
  workflows: ['contract', 'activities'],
  client: ['contract', 'system'],
  worker: ['contract', 'system', 'host', 'activities', 'client'],
  testing: ['contract', 'system', 'host', 'activities', 'client', 'worker'],
  cli: ['contract', 'system', 'client', 'worker'],
};

/** A pattern for these files, and for everything in these folders. */
const anyOf = (paths) => `^(?:${paths.map((path) => path.replaceAll('.', '\\.')).join('|')})(?:/|$)`;
const inHost = (names) => anyOf(names.map((name) => `host/${name}`));
const temporal = (name) => `(?:^|node_modules/)@temporalio/${name}`;
const SOURCE = anyOf(Object.keys(MAY_IMPORT));

const rules = [
  { name: 'no-cycle-among-files', from: {}, to: { circular: true } },
  { name: 'no-cycle-among-folders', scope: 'folder', from: {}, to: { circular: true } },
  // That rule counts a subfolder as part of its parent. These two rule out a cycle between a subfolder and its parent.
  {
    name: 'subfolder-imports-its-parent',
    from: { path: '^(.+)/[^/]+/[^/]+$', pathNot: '^(?:agentctl|proxy)/[^/]+/[^/]+$' },
    to: { path: '^$1/[^/]+$' },
  },
  {
    name: 'shared-file-imports-a-subfolder',
    from: { path: '^(agentctl|proxy)/[^/]+$' },
    to: { path: '^$1/[^/]+/' },
  },
  { name: 'no-unresolved-import', from: {}, to: { couldNotResolve: true } },

  ...Object.entries(MAY_IMPORT).map(([folder, allowed]) => ({
    name: `imports-of-${folder}`,
    from: { path: anyOf([folder]) },
    to: { dependencyTypes: ['local'], pathNot: anyOf([folder, ...allowed]) },
  })),
  ...HOST_LAYERS.flatMap((layer, index) =>
    layer.map((name) => ({
      name: 'host-imports-only-lower-layers',
      from: { path: inHost([name]) },
      to: { path: '^host/', pathNot: inHost([name, ...HOST_LAYERS.slice(0, index).flat()]) },
    })),
  ),
  { name: 'host-folder-has-no-layer', from: { path: '^host/', pathNot: inHost(HOST_LAYERS.flat()) }, to: {} },

  {
    name: 'no-temporal-below-activities',
    from: { path: anyOf(['contract', 'system', 'agentctl', 'proxy', 'host']) },
    to: { path: temporal('') },
  },
  {
    name: 'no-node-in-contract',
    comment: 'Workflows import contract/, and run without Node.',
    from: { path: '^contract/' },
    to: { dependencyTypes: ['core'] },
  },
  {
    name: 'workflows-stay-deterministic',
    from: { path: '^workflows/' },
    to: { pathNot: [SOURCE, temporal('(?:workflow|common)/')] },
  },
  {
    name: 'workflows-import-activities-as-types',
    from: { path: '^workflows/' },
    to: { path: '^activities/', dependencyTypesNot: ['type-only'] },
  },
  {
    name: 'client-does-not-load-the-worker',
    from: { path: '^client/' },
    to: { path: temporal('(?:worker|testing)/') },
  },
];

export default {
  forbidden: rules.map((rule) => ({ severity: 'error', ...rule })),
  options: {
    // Type imports count too.
    tsPreCompilationDeps: true,
    doNotFollow: { path: 'node_modules' },
    enhancedResolveOptions: { exportsFields: ['exports'], conditionNames: ['import', 'require', 'node', 'default'] },
  },
};
