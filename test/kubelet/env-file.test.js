import test from 'ava';
import { execaSync } from 'execa';
import fc from 'fast-check';
import { expandCommandLine, parseUnit } from '../../src/kubelet/command-line.ts';
import { parseEnvFile, renderEnvFile, splitWords, valueProblem } from '../../src/kubelet/env-file.render.ts';
import { renderOpenRcConf, withoutOpenRcBlock } from '../../src/kubelet/openrc-service.render.ts';
import { AWKWARD_VALUES, anyValue } from '../helpers/awkward-values.js';

const flagsOf = (values) => values.map((value) => ({ name: 'x', value, origin: '' }));

test('any values survive both of the stages in which systemd reads them', (t) => {
  const survives = fc.property(fc.array(anyValue, { maxLength: 5 }), (values) => {
    const file = renderEnvFile(flagsOf(values));
    t.is(file.indexOf('\n'), file.length - 1);
    t.deepEqual(
      splitWords(parseEnvFile(file).get('KUBELET_KUBEADM_ARGS')),
      values.map((value) => `--x=${value}`),
    );
  });
  fc.assert(survives, { seed: 1, numRuns: 1000 });
});

test('any values survive a real shell, as OpenRC uses it', (t) => {
  const values = [...AWKWARD_VALUES, ...fc.sample(anyValue, { seed: 2, numRuns: 300 })];
  const input = `${renderEnvFile(flagsOf(values), 'openrc')}eval "printf '%s\\n' $KUBELET_KUBEADM_ARGS"`;
  t.deepEqual(
    execaSync('sh', { input }).stdout.split('\n'),
    values.map((value) => `--x=${value}`),
  );
});

test('what no env file can carry is refused', (t) => {
  t.regex(valueProblem('a\nb'), /newline/);
  for (const value of ['a\0', 'a\r', '\uD800', '\uFFFE']) t.truthy(valueProblem(value));
});

test('reads env files as systemd does', (t) => {
  const text = '# A=0\n; A=1\nexport E=1\nA= one "two" \\\n three \nB=\'x\n$y\\\'\nC="a\\"\\n\\$" "b"\r\nnoise\nD=';
  t.deepEqual(Object.fromEntries(parseEnvFile(text)), { A: 'one "two"  three', B: 'x\n$y\\', C: 'a"\\n$b', D: '' });
});

test('each word of the command line knows its file', (t) => {
  const unit = parseUnit([
    { path: 'unit', content: '[Service]\nExecStart=/old\nEnvironment="A=--a=1 --b" B=lost\n' },
    {
      path: 'drop-in',
      content: '[Unit]\nExecStart=/no\n[Service]\nExecStart=\nExecStart=/k $A \\\n# note\n $B --c=${B} $UNSET\n',
    },
  ]);
  t.deepEqual(
    expandCommandLine(unit, [{ path: 'env', content: 'B="--d=1 2"' }]).map(({ text, origin }) => `${origin}: ${text}`),
    ['drop-in: /k', 'unit: --a=1', 'unit: --b', 'env: --d=1', 'env: 2', 'drop-in: --c=--d=1 2'],
  );
});

test("OpenRC's conf file keeps the user's lines, and gives the flags once", (t) => {
  const inputs = { program: '/usr/bin/kubelet' };
  const conf = renderOpenRcConf(inputs, 'rc_ulimit="-n 9"', '');
  t.is(renderOpenRcConf(inputs, conf, ''), conf);
  t.is(withoutOpenRcBlock(conf), 'rc_ulimit="-n 9"\n');
  t.true(conf.includes('$KUBELET_KUBEADM_ARGS'));
  t.false(
    renderOpenRcConf(inputs, '', 'command_args="$command_args ${KUBELET_KUBEADM_ARGS}"').includes(
      '$KUBELET_KUBEADM_ARGS',
    ),
  );
});
