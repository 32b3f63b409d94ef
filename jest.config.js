/** These need nothing that the main suite does not, but would take it over five minutes on two cores. */
const LONG = [
  'cli/commands',
  'client/list',
  'credentials/own-branch',
  'host/apply',
  'host/cache',
  'host/clone',
  'host/gc',
  'host/prepare',
  'host/push',
  'host/spares',
  'host/surroundings',
  'host/worktree-executor',
  'worker/fleet',
  'worker/lifecycle',
  'worker/own-server',
  'workflows/group',
  'workflows/resume',
  'workflows/stop',
].map((name) => `test/${name}.test.ts`);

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
  testTimeout: 150_000,
  // Most of a test's time is spent waiting for other processes.
  maxWorkers: 3,
  projects: [
    project('main', ['<rootDir>/{test,examples}/**/*.test.ts'], {
      testPathIgnorePatterns: ['/test/heavy/', '/test/sealed/', ...LONG],
    }),
    project(
      'heavy',
      ['test/heavy/*.test.ts', ...LONG].map((path) => `<rootDir>/${path}`),
      { testPathIgnorePatterns: [INSTALL] },
    ),
    project('sealed', ['<rootDir>/test/sealed/*.test.ts']),
    project('install', [`<rootDir>/${INSTALL}`]),
    project('histories', ['<rootDir>/test/histories/make.ts']),
  ],
};
