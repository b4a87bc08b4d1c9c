// Add-ons against the real API server.
import test from 'ava';
import { core, deployment, gate, manifestText, object, widget, widgets } from '../helpers/addons.js';
import { succeed } from '../helpers/control-plane-lab.js';
import { eventually, removeHosts, startHost } from '../helpers/lab.js';

const ROLLOUT = 'rollout --addon /srv/shop.yaml --yes';
const UNDO = 'rollout undo --yes';
const metadata = { namespace: 'shop' };

const DATA = [
  core('Namespace', 'shop'),
  core('ConfigMap', 'settings', { metadata, data: { a: 'b' } }),
  core('PersistentVolumeClaim', 'disk', {
    metadata,
    spec: { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1Mi' } } },
  }),
];
const login = (stringData, type) => core('Secret', 'login', { metadata, stringData, type });
const web = (spec) => deployment('web', { replicas: 0, ...spec }, metadata);
const FIRST = [
  widget('one', { size: 1 }, metadata),
  widgets(),
  { apiVersion: 'v1', kind: 'List', items: [web(), login({ a: 'hunter1', b: 'hunter2' }), ...DATA] },
  object('apps/v1', 'Deployment', 'coredns', { metadata: { namespace: 'kube-system' }, spec: { replicas: 1 } }),
];

let cp;
const write = (...objects) => cp.write('/srv/shop.yaml', manifestText(...objects));
const get = (what, path) => cp.kubectl(`-n shop get ${what} --ignore-not-found -o jsonpath='{${path}}'`);

test.before(async () => void (cp = await startHost('cp', 10)));
test.after.always(removeHosts);

test.serial('init applies objects that stand before their CRD and namespace', async (t) => {
  await write(...FIRST);
  await succeed(cp, 'init --addon /srv/shop.yaml');
  t.is(await get('widget/one', '.spec.size'), '1');
  t.is((await succeed(cp, 'rollout history')).revisions.length, 1);
  t.false((await succeed(cp, ROLLOUT)).changed);
});

test.serial('what the API server refuses is named by file and line, and no Secret is quoted', async (t) => {
  for (const [wrong, message] of [
    [web({ replica: 1 }), /\.spec\.replica: field not declared/],
    [web({ replicas: 'many' }), /\.spec\.replicas: expected numeric/],
    [widget('one', { sise: 1 }, metadata), /\.spec\.sise: field not declared/],
    [core('ServiceAccount', 'a', { metadata: { namespace: 'nowhere' } }), /"nowhere" not found/],
    [login({ '.dockerconfigjson': 'hunter3' }, 'kubernetes.io/dockerconfigjson'), /Secret.*Invalid value/],
  ]) {
    await write(core('ServiceAccount', 'new'), wrong, widgets());
    const { exitCode, json, stdout, stderr } = await cp.nodeboot(ROLLOUT);
    t.is(exitCode, 2, stderr);
    t.regex(json.error.message, /^\/srv\/shop\.yaml:6: /);
    t.regex(json.error.message, message);
    t.notRegex(stdout + stderr, /hunter/);
  }
  t.is(await cp.kubectl('get serviceaccount new --ignore-not-found'), '');
});

test.serial('a new version prunes what holds no data and was its own, and an undo brings that back', async (t) => {
  await write(
    widget('one', { colour: 'red' }, metadata),
    widgets({ colour: { type: 'string' }, size: { type: 'integer' } }),
    login({ a: 'hunter3' }),
  );
  t.regex((await succeed(cp, ROLLOUT)).warnings.join(), /they stay.*PersistentVolumeClaim/);
  t.is(await get('widget/one', '.spec'), '{"colour":"red"}');
  t.is(await get('secret/login', '.data'), JSON.stringify({ a: btoa('hunter3') }));
  t.is(await get('deploy/web cm/settings pvc/disk', '.items[*].metadata.name'), 'settings disk');
  t.is(await cp.kubectl('-n kube-system get deploy coredns -o name'), 'deployment.apps/coredns');

  await succeed(cp, UNDO);
  t.is(await get('widget/one', '.spec'), '{"size":1}');
  t.is(await get('deploy/web', '.metadata.name'), 'web');
  t.false((await succeed(cp, UNDO)).changed);
});

const SERVER = `import { readFileSync } from 'node:fs';
import { createServer } from 'node:https';
import { json } from 'node:stream/consumers';
const [cert, key] = ['crt', 'key'].map((part) => readFileSync('/etc/kubernetes/pki/apiserver.' + part));
createServer({ cert, key }, async (request, reply) => {
  const { apiVersion, kind, request: { uid } } = await json(request);
  reply.setHeader('content-type', 'application/json');
  reply.end(JSON.stringify({ apiVersion, kind, response: { uid, allowed: true } }));
}).listen(9443);
`;

test.serial('an object waits for a webhook whose server comes up late', async (t) => {
  const caBundle = btoa(await cp.read('/etc/kubernetes/pki/ca.crt'));
  const webhook = gate({ url: `https://${cp.address}:9443/`, caBundle });
  await write(...FIRST, webhook);
  await succeed(cp, ROLLOUT);
  const isClosed = async () =>
    (await cp.kubectl('-n shop label widget/one a=b --dry-run=server').catch(String)).includes('webhook');
  await eventually('the webhook to count', isClosed);

  await write(...FIRST, webhook, widget('two', { size: 2 }, metadata));
  const running = cp.attempt(`nodeboot ${ROLLOUT} 2>/run/progress`);
  await eventually('the wait', async () => /Waiting: .*failed calling webhook/.test(await cp.read('/run/progress')));
  await cp.write('/srv/gate.mjs', SERVER);
  await cp.sh('systemd-run /usr/local/bin/node /srv/gate.mjs');
  t.is((await running).exitCode, 0, await cp.read('/run/progress'));
  t.is(await get('widget/two', '.spec.size'), '2');
});
