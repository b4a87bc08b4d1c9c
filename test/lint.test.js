import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import test from 'ava';
import { ESLint } from 'eslint';
import tseslint from 'typescript-eslint';
import config from '../eslint.config.js';

/** How many files the project's config refuses for a cycle, where a.ts imports b.ts, and b.ts imports c.ts. */
async function filesInCycle(t, link, last) {
  const cwd = mkdtempSync(join(tmpdir(), 'nodeboot-'));
  t.teardown(() => rmSync(cwd, { recursive: true }));
  mkdirSync(join(cwd, 'src'));
  for (const [name, next] of Object.entries({ a: 'b', b: 'c', c: last })) {
    writeFileSync(join(cwd, `src/${name}.ts`), `${next ? link(`./${next}.ts`) : ''}\nexport class Own {}\n`);
  }
  const overrideConfig = [...config, tseslint.configs.disableTypeChecked];
  const results = await new ESLint({ cwd, overrideConfigFile: true, overrideConfig }).lintFiles('src');
  return results.filter(({ messages }) => messages.some(({ ruleId }) => ruleId === 'import-x/no-cycle')).length;
}

for (const [kind, link] of Object.entries({
  imports: (path) => `import { Own as Next } from '${path}';`,
  'type-only imports': (path) => `import type { Own as Next } from '${path}';`,
  'inline type imports': (path) => `import { type Own as Next } from '${path}';`,
  'dynamic imports': (path) => `export const load = () => import('${path}');`,
  're-exports of types': (path) => `export type { Own as Next } from '${path}';`,
})) {
  test(`the linter refuses a cycle of ${kind}, and takes a chain of them`, async (t) => {
    t.is(await filesInCycle(t, link, 'a'), 3);
    t.is(await filesInCycle(t, link), 0);
  });
}
