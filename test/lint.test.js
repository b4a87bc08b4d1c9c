import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import test from 'ava';
import { ESLint } from 'eslint';
import fs from 'fs-extra';
import tseslint from 'typescript-eslint';
import config from '../eslint.config.js';

/** The messages of one rule of the project's config for these files of src/. */
async function lint(t, rule, files) {
  const cwd = mkdtempSync(join(tmpdir(), 'nodeboot-'));
  t.teardown(() => rmSync(cwd, { recursive: true }));
  for (const [path, text] of Object.entries(files)) fs.outputFileSync(join(cwd, 'src', path), text);
  const overrideConfig = [...config, tseslint.configs.disableTypeChecked];
  const results = await new ESLint({ cwd, overrideConfigFile: true, overrideConfig }).lintFiles('src');
  return results.flatMap(({ messages }) =>
    messages.filter(({ ruleId }) => ruleId === rule).map(({ message }) => message),
  );
}

/** How many files are refused for a cycle, where a.ts imports b.ts, and b.ts imports c.ts. */
async function filesInCycle(t, link, last) {
  const textOf = (next) => `${next ? link(`./${next}.ts`) : ''}\nexport class Own {}\n`;
  return (await lint(t, 'import-x/no-cycle', { 'a.ts': textOf('b'), 'b.ts': textOf('c'), 'c.ts': textOf(last) }))
    .length;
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

// The rule, some code, a file that may not hold that code, and a file that may.
for (const [rule, code, refused, allowed, message] of [
  ['layers', "import '../backup/format.ts';", 'node/a.ts', 'reset/a.ts', /node\/ lies below backup/],
  ['layers', "import type { A } from '../hollow/a.ts';", 'daemon/a.ts', 'registry/a.ts', /below hollow/],
  ['layers', "void import('../cli/command.ts');", 'backup/a.ts', 'backup/a.cli.ts', /below cli/],
  ['layers', "import '../support/text.ts';", 'unlisted/a.ts', 'node/a.ts', /Give unlisted\/ its place/],
  ['layers', "import 'node:child_process';", 'host/a.ts', undefined, /execa/],
  ['layers', "import 'fs-extra';", 'backup/a.ts', 'host/a.ts', /the run's host/],
  ['steps', "run.host.target.write('/a');", 'node/a.observe.ts', 'node/a.kind.ts', /change things/],
  ['steps', "api.call('PATCH', '/a');", 'rollout/a.ts', 'rollout/a.apply.ts', /change things/],
  ['steps', "import './b.apply.ts';", 'node/a.probe.ts', 'node/a.ts', /only reads/],
  ['steps', "import './b.observe.ts';", 'node/a.render.ts', 'node/a.probe.ts', /pure/],
  ['steps', 'async function a() {}', 'node/a.render.ts', 'node/a.observe.ts', /pure/],
  ['steps', 'Date.now();', 'node/a.render.ts', 'node/a.observe.ts', /pure/],
  ['modes', 'if (session.mode.dryRun) stop();', 'backup/a.ts', 'engine/a.ts', /applies the mode/],
  ['modes', 'const { phases } = mode;', 'upgrade/a.ts', 'upgrade/a.cli.ts', /applies the mode/],
]) {
  test(`the linter refuses ${code} in ${refused}`, async (t) => {
    t.regex((await lint(t, `architecture/${rule}`, { [refused]: code })).join(), message);
    if (allowed) t.deepEqual(await lint(t, `architecture/${rule}`, { [allowed]: code }), []);
  });
}
