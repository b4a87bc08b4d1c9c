import js from '@eslint/js';
import { defineConfig, globalIgnores } from 'eslint/config';
import { createNodeResolver, importX } from 'eslint-plugin-import-x';
import globals from 'globals';
import tseslint from 'typescript-eslint';

const BASE = ['host', 'kubelet', 'pki', 'config', 'detect', 'preflight', 'control-plane', 'cluster', 'run', 'install'];

// The one-way flow of docs/architecture.md: the folders that each folder may import, besides itself and support/.
const LAYERS = {
  support: [],
  host: [],
  kubelet: [],
  pki: [],
  config: ['kubelet', 'engine'],
  detect: ['host', 'kubelet'],
  preflight: ['host', 'kubelet'],
  'control-plane': ['pki'],
  cluster: ['pki'],
  rollout: ['cluster', 'control-plane', 'kubelet'],
  hollow: ['cluster', 'kubelet', 'rollout'],
  run: ['host', 'cluster', 'pki'],
  install: ['host', 'cluster', 'run', 'kubelet', 'detect'],
  engine: ['host', 'run'],
  state: [...BASE, 'engine'],
  backup: [...BASE, 'engine', 'state'],
  resources: [...BASE, 'engine', 'state', 'backup'],
  health: [...BASE, 'engine', 'state', 'backup', 'resources'],
  render: [...BASE, 'engine', 'state', 'resources', 'backup'],
  observe: [...BASE, 'engine', 'state', 'resources', 'health', 'render', 'backup', 'rollout'],
  commands: [...BASE, 'engine', 'state', 'resources', 'health', 'render', 'observe', 'backup', 'rollout', 'hollow'],
  cli: ['commands', 'observe', 'run', 'config', 'host'],
};

const HOST_IO = '^(node:(fs|child_process|os)|fs-extra|execa|systeminformation)(/|$)';
const NETWORK_IO = '^node:(http|https|http2|tls|dgram|dns)(/|$)';

function importRules(layer, allowed) {
  const others = Object.keys(LAYERS).filter((name) => ![layer, 'support', ...allowed].includes(name));
  const patterns = [
    {
      regex: `^(\\.\\./)+(${others.join('|')})/`,
      message: `${layer}/ may import only: ${['support', ...allowed].join(', ')}.`,
    },
  ];
  if (!['host', 'cli'].includes(layer)) patterns.push({ regex: HOST_IO, message: 'Use an injected host adapter.' });
  if (!['host', 'cli', 'cluster'].includes(layer)) {
    patterns.push({ regex: NETWORK_IO, message: 'Use an injected API client.' });
  }
  return {
    'no-restricted-imports': ['error', { patterns }],
    'no-restricted-syntax': [
      'error',
      {
        selector: "ImportDeclaration[source.value=/^zod/] > ImportSpecifier[imported.name='z']",
        message: "Use 'import * as z': with { z }, every command loads all of zod and its locales.",
      },
      ...patterns.map(({ regex, message }) => ({
        selector: `ImportExpression[source.value=/${regex.replaceAll('/', '\\u002F')}/]`,
        message,
      })),
    ],
  };
}

export default defineConfig(
  globalIgnores(['dist', 'release', 'coverage', 'out', 'src/**/*_pb.ts']),
  js.configs.recommended,
  {
    languageOptions: { globals: globals.node },
    rules: { eqeqeq: 'error', 'prefer-const': 'error', 'no-duplicate-imports': 'error' },
  },
  {
    files: ['src/**/*.ts'],
    extends: [tseslint.configs.recommendedTypeChecked],
    languageOptions: { parserOptions: { projectService: true } },
    plugins: { 'import-x': importX },
    settings: { 'import-x/extensions': ['.ts'], 'import-x/resolver-next': [createNodeResolver()] },
    rules: {
      'import-x/no-cycle': ['error', { includeTypes: true, ignoreExternal: true }],
      '@typescript-eslint/explicit-module-boundary-types': 'error',
      '@typescript-eslint/no-unused-vars': ['error', { ignoreRestSiblings: true, argsIgnorePattern: '^_' }],
    },
  },
  Object.entries(LAYERS).map(([layer, allowed]) => ({
    files: [`src/${layer}/**/*.ts`],
    rules: importRules(layer, allowed),
  })),
);
