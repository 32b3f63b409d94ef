// docs/testing.md describes these projects.

/** These need nothing that the main suite does not, but would take it over five minutes on two cores. */
const LONG = [
  'agents/{long-prompt,named}',
  'credentials/{forge-api,least-access,own-branch}',
  'examples',
  'faults/*',
  'finish/{check,gitlab,outputs,publish}',
  'delivery/{all-or-nothing,committing,filters,gate-commands,kept-commits,property,settings,submodules}',
  'delivery/{agent-only,conflicts,later-changes,secrets,sparse,upstream}',
  'host/{cache,checkout-as-repo,clone,prepare,shared-history,spares,surroundings}',
  'start/*',
  'steer/*',
  'storage/{checkpoints,take-over,uploads}',
  'worker/{capacity,fleet,hosts,lifecycle,own-server,waiting}',
  'workflows/{group,ids,orchestrator}',
]
  .map((files) => `**/test/${files}.test.ts`)
  .concat('**/examples/issue-to-pr/*.test.ts');

/** It needs the network, which the heavy suites run without. */
const INSTALL = 'test/heavy/install.test.ts';

const project = (displayName, testMatch, more = {}) => ({
  displayName,
  testMatch,
  extensionsToTreatAsEsm: ['.ts'],
  transform: { '\\.ts$': ['@swc/jest', { jsc: { target: 'es2023', parser: { syntax: 'typescript' } } }] },
  modulePathIgnorePatterns: ['<rootDir>/node_modules/.cache/'],
  ...more,
});

export default {
  globalSetup: './test/support/global-setup.js',
  globalTeardown: './test/support/global-teardown.js',
  testSequencer: './test/support/sequencer.js',
  testTimeout: 150_000,
  // More than two cores can run at once, since tests also wait for deadlines and heartbeats.
  maxWorkers: 4,
  // Node can take longer than the default of 500 ms to free a worker's heap, which Jest then reports as a leak.
  workerGracefulExitTimeout: 3000,
  projects: [
    project('main', ['<rootDir>/{test,examples}/**/*.test.ts', ...LONG.map((files) => `!${files}`)], {
      testPathIgnorePatterns: ['heavy', 'sealed', 'upgrade'].map((folder) => `<rootDir>/test/${folder}/`),
    }),
    project('long', LONG),
    project('heavy', ['<rootDir>/test/heavy/*.test.ts'], { testPathIgnorePatterns: [INSTALL] }),
    project('sealed', ['<rootDir>/test/sealed/*.test.ts']),
    project('install', [`<rootDir>/${INSTALL}`]),
    project('upgrade', ['<rootDir>/test/upgrade/*.test.ts']),
    project('histories', ['<rootDir>/test/histories/make.ts']),
  ],
};
