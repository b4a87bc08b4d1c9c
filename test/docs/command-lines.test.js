// Every command line in the docs and examples goes through the real parser and the checks of its values, and is not run.
import test from 'ava';
import { parse as splitShell } from 'shell-quote';
import { parse as parseYaml } from 'yaml';
import manifest from '../../package.json' with { type: 'json' };
import { arrangeArguments } from '../../src/cli/arguments.ts';
import { readConfig } from '../../src/cli/command.ts';
import { pathOf } from '../../src/cli/invocation.ts';
import { takePhase } from '../../src/cli/phase.ts';
import { createProgram } from '../../src/cli/program.ts';
import { MAIN_KIND } from '../../src/config/options.ts';
import { selectPhases } from '../../src/config/phases.ts';
import { codeInPages, filesIn, readText } from '../helpers/docs.js';
import { fakeMachine } from '../helpers/fake-host.js';

const PLACEHOLDERS = [
  [/\$AGE_KEY/g, 'age18afh4ts07xkn5dvv2ejvwwh8a73rm03y4dl37jgfj0044sc8xfqqgrjas6'],
  [/\bTOKEN\b|(?<=--token )[a-z\d]{6}\.\S+/g, 'abcdef.0123456789abcdef'],
  [/\b(HEX|KEY)\b|(?<=sha256:)[\da-f]*…/g, '0123456789abcdef'.repeat(4)],
  [/\b(V|VERSION)\b|\$\{var\.kubernetes_version}/g, '1.34.3'],
  [/\bURL\b|"\$\(.* mirror\)"/g, 'https://files.example'],
  [/\$\{var\.role}/g, 'worker'],
  [/\bCOMMAND\b/g, 'join'],
  [/\{\{ kubeconfig .*?}}/g, 'admin.conf'],
  [/(?<=phase )NAME\b/g, 'preflight'],
  [/…|\$\{local\.\w+}|"\$@"/g, ''],
];

/** The words after each `nodeboot` that stands where a command does. Variables that the text sets are filled in. */
function linesIn(script) {
  const text = PLACEHOLDERS.reduce((rest, [pattern, value]) => rest.replace(pattern, value), script);
  const variables = [...text.matchAll(/^(\w+)='(.*)'$/gm)];
  const filled = variables.reduce((rest, [, name, value]) => rest.replaceAll(`$${name}`, value), text);
  return filled
    .replaceAll('\\\n', ' ')
    .split('\n')
    .flatMap((line) => {
      const commands = [[]];
      for (const word of splitShell(line, (name) => `$${name}`)) {
        if (typeof word === 'string') commands.at(-1).push(word);
        else commands.push([]);
      }
      const isPrefix = (word) => /^(\$|exec|\w+=.*|.*lab|run|cp|w\d)$/.test(word);
      return commands.flatMap((words) => {
        const at = words.findIndex((word) => !isPrefix(word));
        return words[at] === 'nodeboot' ? [words.slice(at + 1)] : [];
      });
    });
}

const COMMANDS = createProgram().commands.map((command) => command.name());

function scriptsOfPages() {
  return codeInPages().flatMap(({ place, lang, text }) => {
    if (lang === 'sh' || lang === 'console')
      return { place, text: text.replaceAll(/^(?!\$ ).*/gm, (line) => (lang === 'sh' ? line : '')) };
    const [first, second] = text.split(' ');
    // Prose often leaves out the program's name, and the arguments.
    const named = first === 'nodeboot' ? text : COMMANDS.includes(first) && second && `nodeboot ${text}`;
    return lang === 'span' && named ? { place, text: named, isFragment: true } : [];
  });
}

const stringsIn = (value) => (value instanceof Object ? Object.values(value).flatMap(stringsIn) : [String(value)]);

const scriptsOfExamples = () =>
  filesIn('examples', /\.(yaml|hcl)$/).flatMap((place) => {
    const text = readText(place);
    if (place.endsWith('.hcl'))
      return [...text.matchAll(/"(nodeboot .*)"/g)].map(([, line]) => ({ place, text: line }));
    const documents = text.split(/^---$/m).map((part) => parseYaml(part));
    const ofPods = documents
      .flatMap((item) => item.spec?.template?.spec?.containers ?? [])
      .filter(({ command }) => command?.[0] === 'nodeboot');
    const comments = [...text.matchAll(/^# (nodeboot .*)/gm)].map(([, line]) => line);
    const pods = ofPods.map(({ command, args = [] }) => [...command, ...args].map((word) => `'${word}'`).join(' '));
    return [...stringsIn(documents).filter((item) => /nodeboot /.test(item)), ...comments, ...pods].map((item) => ({
      place,
      text: item.replace('nodeboot "$@"', 'nodeboot join'),
    }));
  });

const INCOMPLETE = [
  'commander.help',
  'commander.missingArgument',
  'commander.optionMissingArgument',
  'commander.missingMandatoryOptionValue',
];

/** Rejects with what is wrong with the line. */
async function parseLine(args, context, isFragment) {
  const program = createProgram();
  const silence = (command) => [
    command.configureOutput({ writeOut() {}, writeErr() {} }),
    ...command.commands.map(silence),
  ];
  silence(program);
  const parsed = new Error('It would run now');
  program.hook('preAction', () => Promise.reject(parsed));
  const { command, words } = arrangeArguments(program, args);
  const end = await program.parseAsync(words, { from: 'user' }).catch((error) => error);
  if (end.exitCode === 0 || (isFragment && INCOMPLETE.includes(end.code))) return;
  if (end !== parsed) throw end;

  const path = pathOf(command);
  if (command.name() === 'phase') {
    const name = pathOf(command.parent);
    selectPhases(name, takePhase(command, name));
  }
  // The files that a line names are not here.
  for (const key of ['config', 'oldConfig']) command.setOptionValue(key, undefined);
  const kind = path.split(' ').find((word) => word in MAIN_KIND) ?? (/^(token|certs)/.test(path) ? 'init' : 'join');
  await readConfig(context, command, kind);
}

test('every command line parses, with values that its options take', async (t) => {
  const context = (await fakeMachine(t)).context();
  const lines = [...scriptsOfPages(), ...scriptsOfExamples()].flatMap((script) =>
    linesIn(script.text).map((args) => ({ ...script, args })),
  );
  const problems = [];
  for (const { place, args, isFragment } of lines)
    await parseLine(args, context, isFragment).catch(({ message }) =>
      problems.push(`${place}: ${args.join(' ')}: ${message}`),
    );
  t.deepEqual(problems, []);
  const places = new Set(lines.map(({ place }) => place.split(':')[0]));
  for (const place of [
    'README.md',
    'examples/packer/node.pkr.hcl',
    'examples/cloud-init/runcmd.yaml',
    'examples/cluster-api/workers.yaml',
    'examples/hollow/indexed-job.yaml',
  ])
    t.true(places.has(place), place);
});

for (const [line, message] of [
  ['join --node-labels a=b', /unknown option/],
  ['join --wait soon', /registered or ready/],
  ['upgrade aply 1.34.3', /unknown command/],
  ['init phase addon dns', /addon\/dns/],
]) {
  test(`a line such as "${line}" would be caught`, async (t) => {
    await t.throwsAsync(parseLine(line.split(' '), (await fakeMachine(t)).context()), { message });
  });
}

test('every npm script that the docs name exists', (t) => {
  const names = codeInPages().flatMap(({ text }) => [...text.matchAll(/npm run ([\w:]+)/g)].map(([, name]) => name));
  t.deepEqual(
    names.filter((name) => !(name in manifest.scripts)),
    [],
  );
});
