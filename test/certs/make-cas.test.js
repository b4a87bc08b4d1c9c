import { X509Certificate, createHash } from 'node:crypto';
import { existsSync, rmSync, statSync } from 'node:fs';
import test from 'ava';
import { runLine } from '../helpers/commands.js';
import { configText } from '../helpers/config-text.js';
import { fakeMachine } from '../helpers/fake-host.js';
import { readTree } from '../helpers/tree.js';

async function desk(t) {
  const files = { '/srv/cluster.yaml': configText({ Cluster: { encryptionAlgorithm: 'ECDSA-P256' } }) };
  const machine = await fakeMachine(t, { files, runtime: false });
  async function make(...more) {
    const args = ['certs', 'ca', '--out', '/srv/pki', '--config', '/srv/cluster.yaml', '-o', 'json', ...more];
    return JSON.parse((await runLine('nodeboot', args, machine.context())).stdout);
  }
  return { ...machine, make, pki: `${machine.root}/srv/pki` };
}

test('certs ca makes three CAs once, keeps their keys private, and gives the pin', async (t) => {
  const { make, pki } = await desk(t);
  t.like(await make('--dry-run'), { changed: true, caCertHash: undefined });
  t.false(existsSync(pki));

  const { caCertHash } = await make();
  const modeOf = (path) => (statSync(pki + path).mode & 0o777).toString(8);
  const tree = readTree(pki);
  t.deepEqual(
    ['/', ...Object.keys(tree)].map((path) => `${path} ${modeOf(path)}`),
    ['/ 700', ...['ca', 'etcd/ca', 'front-proxy-ca'].flatMap((name) => [`/${name}.crt 644`, `/${name}.key 600`])],
  );
  const key = new X509Certificate(tree['/ca.crt']).publicKey.export({ type: 'spki', format: 'der' });
  t.is(caCertHash, `sha256:${createHash('sha256').update(key).digest('hex')}`);
  t.like(await make(), { changed: false, caCertHash });
  t.deepEqual(readTree(pki), tree);

  rmSync(`${pki}/ca.crt`);
  t.like(await make(), { changed: true, caCertHash }, 'a run that was cut off keeps its key');
});

test('a damaged CA is named, and never replaced', async (t) => {
  const { make, pki, write, read } = await desk(t);
  await make();
  const sound = { '/srv/pki/ca.crt': read('/srv/pki/ca.crt'), '/srv/pki/ca.key': read('/srv/pki/ca.key') };
  for (const [name, content] of [
    ['ca.crt', ''],
    ['ca.crt', sound['/srv/pki/ca.crt'].slice(0, 200)],
    ['ca.key', 'nonsense'],
    ['ca.key', read('/srv/pki/etcd/ca.key')],
  ]) {
    write({ ...sound, [`/srv/pki/${name}`]: content });
    const before = readTree(pki);
    t.regex((await make()).error.message, new RegExp(`^/srv/pki/${name} is not`));
    t.deepEqual(readTree(pki), before);
  }
});
