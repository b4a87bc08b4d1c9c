import { readFileSync } from 'node:fs';
import { gunzipSync } from 'node:zlib';
import test from 'ava';
import { manPages } from '../../scripts/package/man-pages.js';
import { referencePages } from '../../scripts/reference/pages.js';
import { createProgram } from '../../src/cli/program.ts';
import { EXIT_CODES } from '../../src/index.ts';
import { readText } from '../helpers/docs.js';

const flagsOf = (command) => [...command.options.map(({ long }) => long), ...command.commands.flatMap(flagsOf)];

test("the reference is what 'npm run docs' makes of the code", async (t) => {
  for (const { path, text } of await referencePages()) t.is(readFileSync(path, 'utf8'), text);
});

test('it has every flag, hidden ones too, and every error code', (t) => {
  const [commands, errors] = ['commands', 'errors'].map((name) => readText(`docs/reference/${name}.md`));
  t.deepEqual(
    flagsOf(createProgram()).filter((flag) => !new RegExp(`${flag}[ \`]`).test(commands)),
    [],
  );
  const rows = [...errors.matchAll(/^\| `([A-Z_]+)` +\| (\d+)/gm)].map(([, code, exitCode]) => [
    code,
    Number(exitCode),
  ]);
  t.deepEqual(Object.fromEntries(rows), EXIT_CODES);
});

test('each command has a man page with its options, and no Markdown is left in it', (t) => {
  const files = manPages({ version: '1.2.3', description: 'An agent' });
  const roffOf = (path) => gunzipSync(files[`/usr/share/man/${path}.gz`].content).toString();
  for (const command of createProgram().commands.filter((item) => item.name() !== '__complete')) {
    const page = roffOf(`man8/nodeboot-${command.name()}.8`);
    t.regex(page, /^\.TH "NODEBOOT-[A-Z-]+" "8" ".*" "1\.2\.3"/);
    const lacking = command.options.filter(({ long }) => !(page + roffOf('man8/nodeboot.8')).includes(long));
    t.deepEqual(lacking, []);
    t.notRegex(page, /\]\(|^\| |<!--|\.md\b/m);
  }
  t.regex(roffOf('man8/nodeboot-join.8'), /^\.TP\n\\fB--token <token>\\fR\nthe bootstrap token/m);
  t.regex(roffOf('man5/nodeboot.yaml.5'), /daemon\.backup\.keep/);
  t.regex(roffOf('man7/nodeboot-errors.7'), /CA_PIN_MISMATCH/);
  t.regex(roffOf('man7/nodeboot-metrics.7'), /nodeboot_healthy/);
});
