import js from '@eslint/js';
import { defineConfig, globalIgnores } from 'eslint/config';
import { createNodeResolver, importX } from 'eslint-plugin-import-x';
import globals from 'globals';
import tseslint from 'typescript-eslint';
import { architecture } from './scripts/lint/architecture.js';

export default defineConfig(
  globalIgnores(['dist', 'release', 'coverage', 'out', 'src/**/*_pb.ts']),
  js.configs.recommended,
  {
    languageOptions: { globals: globals.node },
    rules: {
      eqeqeq: 'error',
      'prefer-const': 'error',
      'no-duplicate-imports': 'error',
      'one-var': ['error', { initialized: 'never' }],
    },
  },
  {
    files: ['src/**/*.ts'],
    extends: [tseslint.configs.recommendedTypeChecked],
    languageOptions: { parserOptions: { projectService: true } },
    plugins: { 'import-x': importX, architecture },
    settings: { 'import-x/extensions': ['.ts'], 'import-x/resolver-next': [createNodeResolver()] },
    rules: {
      'architecture/layers': 'error',
      'architecture/steps': 'error',
      'architecture/modes': 'error',
      'import-x/order': ['error', { alphabetize: { order: 'asc' } }],
      'import-x/no-cycle': ['error', { includeTypes: true, ignoreExternal: true }],
      '@typescript-eslint/explicit-module-boundary-types': 'error',
      '@typescript-eslint/no-unused-vars': ['error', { ignoreRestSiblings: true, argsIgnorePattern: '^_' }],
      'no-restricted-syntax': [
        'error',
        {
          selector: "ImportDeclaration[source.value=/^zod/] > ImportSpecifier[imported.name='z']",
          message: "Use 'import * as z': with { z }, every command loads all of zod and its locales.",
        },
        {
          selector: "VariableDeclarator[id.type='ArrayPattern'][init.type='ArrayExpression']:not(:has(SpreadElement))",
          message: 'Write one declaration to a line.',
        },
      ],
    },
  },
);
