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
  testTimeout: 90_000,
  // Most of a test's time is spent waiting for other processes.
  maxWorkers: 3,
  projects: [
    project('main', ['<rootDir>/{test,examples}/**/*.test.ts'], { testPathIgnorePatterns: ['/test/heavy/'] }),
    project('heavy', ['<rootDir>/test/heavy/*.test.ts']),
    project('histories', ['<rootDir>/test/histories/make.ts']),
  ],
};
