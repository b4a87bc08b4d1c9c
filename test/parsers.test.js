// Whatever it is fed, each parser gives a result or its own kind of refusal.
import test from 'ava';
import fc from 'fast-check';
import { buildConfig } from '../src/config/config.ts';
import { nodeSpecOf } from '../src/config/node-spec.ts';
import { BadValue, readToken } from '../src/config/values.ts';
import { parseMountPoints } from '../src/host/mounts.observe.ts';
import { expandCommandLine, parseUnit } from '../src/kubelet/command-line.ts';
import { parseEnvFile, splitWords } from '../src/kubelet/env-file.render.ts';
import { labelProblem, splitPair } from '../src/kubelet/labels.ts';
import { formatTaint, splitTaint, taintProblem } from '../src/kubelet/taints.ts';
import { KubeconfigError, loadKubeconfig } from '../src/pki/kubeconfig.ts';
import { NodebootError } from '../src/support/errors.ts';
import { JOIN_YAML, KUBELET_YAML } from './helpers/fake-host.js';

const pieces = fc.constantFrom(
  ...' \n\t\r"\'\\:=,.-/#&*![]{}|>%$\0\uFEFFa1',
  '- ',
  ': ',
  '---\n',
  '<<',
  '__proto__',
  'constructor',
  '*a',
  '&a ',
);
const noise = fc.oneof(fc.string({ unit: pieces, maxLength: 30 }), fc.string({ unit: 'binary' }));

/** A good text with a few stretches replaced by noise. */
const damaged = (text) =>
  fc
    .array(fc.tuple(fc.nat(text.length), fc.nat(8), noise), { maxLength: 3 })
    .map((edits) =>
      edits.reduce((current, [at, length, junk]) => current.slice(0, at) + junk + current.slice(at + length), text),
    );

function survives(name, input, parse, Refusal) {
  test(name, async (t) => {
    const outcomes = new Set();
    const property = fc.asyncProperty(input, async (value) => {
      try {
        await parse(value, t);
        outcomes.add('result');
      } catch (error) {
        if (!Refusal || !(error instanceof Refusal)) throw error;
      }
    });
    await fc.assert(property, { seed: 7, numRuns: 600 });
    t.true(outcomes.has('result'));
  });
}

const parseConfig = (bytes) => nodeSpecOf(buildConfig('join', { files: [{ name: 'f', bytes: Buffer.from(bytes) }] }));
const CONFIG = `${JOIN_YAML}nodeRegistration: &a\n  name: w1\n  taints: [{ key: a, effect: NoSchedule }]\n  kubeletExtraArgs:\n    node-labels: a=b\n---\n${KUBELET_YAML}maxPods: 5\n`;
survives('config text', fc.oneof(damaged(CONFIG), noise, fc.uint8Array()), parseConfig, NodebootError);

const shapes = fc.record(
  Object.fromEntries(['name', 'taints', 'kubeletExtraArgs', 'criSocket'].map((key) => [key, fc.jsonValue()])),
  { requiredKeys: [] },
);
survives(
  'config shapes',
  shapes,
  (value) => parseConfig(`${JOIN_YAML}nodeRegistration: ${JSON.stringify(value)}`),
  NodebootError,
);

survives(
  'token',
  damaged('abcdef.0123456789abcdef'),
  (text, t) => t.regex(readToken(text), /^\w{6}\.\w{16}$/),
  BadValue,
);

survives('taint', damaged('example.com/a=b:NoSchedule'), (text, t) => {
  const taint = splitTaint(text);
  if (!taintProblem(taint)) t.deepEqual(splitTaint(formatTaint(taint)), taint);
});

survives('label', damaged('example.com/a=b'), (text, t) => {
  if (!labelProblem(...splitPair(text))) t.regex(text, /^[\w./-]+(=[\w.-]*)?$/);
});

const KUBECONFIG =
  'clusters:\n- name: c\n  cluster: { server: "https://a:1", certificate-authority: ca }\nusers: [{ name: u, user: { token: t } }]\n';
survives(
  'kubeconfig',
  fc.oneof(damaged(KUBECONFIG), fc.json()),
  (text) => loadKubeconfig(text, '/k', { read: async () => '' }),
  KubeconfigError,
);

survives('env file', damaged('A="--a=1 \\"b\\""\n#c\nB=\'d\'\n'), (text) =>
  [...parseEnvFile(text).values()].map(splitWords),
);

survives('unit', damaged('[Service]\nEnvironment="A=1 2"\nExecStart=/k $A ${A}\n'), (content) =>
  expandCommandLine(parseUnit([{ path: 'u', content }]), []),
);

survives('mountinfo', damaged('36 35 98:0 / /mnt/a\\040b rw - ext4 /dev/a rw\n'), parseMountPoints);

test('any path survives mountinfo', (t) => {
  const escape = (path) =>
    path.replaceAll(/[ \t\n\\]/g, (character) => `\\${character.charCodeAt(0).toString(8).padStart(3, '0')}`);
  fc.assert(
    fc.property(noise, (name) =>
      t.deepEqual(parseMountPoints(`1 2 0:1 / /${escape(name)} rw - tmpfs x rw\n`), [`/${name}`]),
    ),
    { seed: 7 },
  );
});
