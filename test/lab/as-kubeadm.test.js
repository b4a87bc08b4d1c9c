// Holds nodeboot to the real kubeadm and kubectl.
import { fileURLToPath } from 'node:url';
import test from 'ava';
import { execa } from 'execa';
import { toYaml } from '../../src/support/yaml.ts';
import { LAB_NAME, linkedHost, removeHosts } from '../helpers/lab.js';
import { BARE_WORDS, trickyStrings } from '../helpers/yaml-strings.js';

const local = (path) => fileURLToPath(new URL(path, import.meta.url));

test.after.always(removeHosts);

test('both take or refuse each config, and render the same', async (t) => {
  const words = ['--import=tsx', local('../../scripts/compare-kubeadm.js'), local('../fixtures/configs')];
  const { exitCode, all } = await execa(process.execPath, words, { env: { LAB_NAME }, all: true, reject: false });
  t.is(exitCode, 0, all);
  t.deepEqual(all.match(/\S+(?=, \w+: both refuse)/g), ['refused-patch.yaml', 'refused-subnet.yaml']);
  t.is(all.match(/mean the same/g).length, 4);
});

let host;

test('through the link, commands print what kubeadm does', async (t) => {
  host = await linkedHost('cp', 10, { images: ['pause'] });
  await host.sh('nodeboot init --configure-only');
  const check = 'certs check-expiration -o';
  // Each is read twice, a moment apart.
  const timeless = (text) => text.replaceAll(/(residualTime"?: ?)\d+/g, '$1');
  for (const args of [
    'version -o short',
    ...['text', 'json', 'jsonpath={.images[*]}'].map(
      (form) => `config images list --kubernetes-version 1.34.3 -o '${form}'`,
    ),
    `${check} json`,
    `${check} 'jsonpath={.certificates[?(@.residualTime<99999999.0)]}'`,
    `${check} 'jsonpath={range .certificateAuthorities[*]}{.name}{"\\t"}{.expirationDate}{"\\n"}{end}'`,
    `${check} 'jsonpath-as-json={.certificates[*].name}'`,
  ]) {
    const [ours, theirs] = await Promise.all(['kubeadm', '/usr/bin/kubeadm'].map((name) => host.sh(`${name} ${args}`)));
    t.is(timeless(ours), timeless(theirs), args);
  }
});

test('kubectl reads every string back as it was, and bare words as nodeboot does', async (t) => {
  const strings = trickyStrings(3000);
  const head = { apiVersion: 'a.example/v1', kind: 'A', metadata: { name: 'a' } };
  const input = `${toYaml({ ...head, strings })}words:\n${BARE_WORDS.map(([word]) => `- ${word}\n`).join('')}`;
  const read = JSON.parse(await host.sh('kubectl annotate --local -f - a=b -o json', { input }));
  t.deepEqual(read.strings, strings);
  t.deepEqual(
    read.words,
    BARE_WORDS.map(([, value]) => value),
  );
});
