import js from '@eslint/js';
import { defineConfig } from 'eslint/config';
import globals from 'globals';
import ts from 'typescript-eslint';

/** What each folder may import, beside itself. docs/architecture.md draws the same. */
const LAYERS = {
  contract: [],
  system: ['contract'],
  agentctl: ['contract', 'system'],
  host: ['contract', 'system'],
  activities: ['contract', 'system', 'host'],
  workflows: ['contract'],
  client: ['contract', 'system'],
  worker: ['contract', 'system', 'host', 'activities', 'client'],
  cli: ['contract', 'system', 'client', 'worker'],
};

const NO_TEMPORAL = { regex: '^@temporalio/', message: 'This folder does the work itself, with no Temporal in it.' };
const PACKAGE_RULES = {
  contract: [NO_TEMPORAL, { regex: '^node:', message: 'The contract is pure, and workflows import it.' }],
  system: [NO_TEMPORAL],
  agentctl: [NO_TEMPORAL],
  host: [NO_TEMPORAL, { regex: '/agentctl/(?!protocol\\.ts$)', message: "The host knows only agentctl's protocol." }],
  workflows: [
    { regex: '^(?!\\.|@temporalio/(?:workflow|common)$)', message: 'Workflow code must be deterministic.' },
    { regex: '/activities/', allowTypeImports: true, message: 'Workflows know activities as types only.' },
  ],
  client: [{ regex: '^@temporalio/(?:worker|testing)', message: 'Importing the SDK must not load the worker.' }],
};
const PARTLY = { host: 'agentctl', workflows: 'activities' };

function importRules([folder, allowed]) {
  const barred = Object.keys(LAYERS).filter((other) => ![folder, PARTLY[folder], ...allowed].includes(other));
  const upward = { regex: `^(?:\\.\\./)+(?:${barred.join('|')})/`, message: `${folder}/ may not import that folder.` };
  const patterns = [upward, ...(PACKAGE_RULES[folder] ?? [])];
  return { files: [`${folder}/**`], rules: { '@typescript-eslint/no-restricted-imports': ['error', { patterns }] } };
}

export default defineConfig(
  { ignores: ['dist/'] },
  js.configs.recommended,
  { languageOptions: { globals: globals.node } },
  {
    files: Object.keys(LAYERS).map((folder) => `${folder}/**/*.ts`),
    extends: [ts.configs.strictTypeChecked],
    languageOptions: { parserOptions: { projectService: true } },
    rules: {
      '@typescript-eslint/restrict-template-expressions': ['error', { allowNumber: true }],
      '@typescript-eslint/no-unused-vars': ['error', { varsIgnorePattern: '^_$' }],
    },
  },
  { files: ['{test,examples,bench,proof}/**/*.ts'], extends: [ts.configs.recommended] },
  Object.entries(LAYERS).map(importRules),
);
