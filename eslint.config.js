import { readFileSync } from 'node:fs';
import js from '@eslint/js';
import { defineConfig } from 'eslint/config';
import globals from 'globals';
import ts from 'typescript-eslint';

const SOURCE_FOLDERS = JSON.parse(readFileSync(`${import.meta.dirname}/tsconfig.json`, 'utf8')).include;

export default defineConfig(
  { ignores: ['dist/'] },
  js.configs.recommended,
  { languageOptions: { globals: globals.node } },
  {
    files: SOURCE_FOLDERS.map((folder) => `${folder}/**/*.ts`),
    extends: [ts.configs.strictTypeChecked],
    languageOptions: { parserOptions: { projectService: true } },
    rules: {
      '@typescript-eslint/restrict-template-expressions': ['error', { allowNumber: true }],
      '@typescript-eslint/no-unused-vars': ['error', { varsIgnorePattern: '^_$', argsIgnorePattern: '^_$' }],
    },
  },
  { files: ['{test,examples,bench,proof}/**/*.ts'], extends: [ts.configs.recommended] },
);
