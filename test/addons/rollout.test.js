// Rollouts of add-ons, on fake machines.
import test from 'ava';
import { owedVersionOf } from '../../src/rollout/plan/checked-plan.ts';
import { core, deployment, gate, manifestText, widget, widgets } from '../helpers/addons.js';
import { configText } from '../helpers/config-text.js';
import { killWhen } from '../helpers/disturb.js';
import { pass } from '../helpers/fake-clock.js';
import { fakeCluster } from '../helpers/fake-control-plane.js';
import * as fake from '../helpers/fake-rollout.js';
import { COREDNS, assertRefused, resultOf, succeed } from '../helpers/fake-upgrade.js';

// Each command that is killed leaves its signal handlers.
process.setMaxListeners(0);

const UNDO = 'rollout undo --yes';
const WEB = '/apis/apps/v1/namespaces/default/deployments/web';
const WIDGET = '/apis/lab.invalid/v1/namespaces/default/widgets/one';
const at = (plural, name) => `/api/v1/namespaces/default/${plural}/${name}`;

/** It has no daemons. */
async function cluster(t) {
  const { cp1 } = await fakeCluster(t);
  return { cp1, api: await cp1.api() };
}

function lineOf(machine, ...objects) {
  machine.write({ '/srv/app.yaml': manifestText(...objects) });
  return 'rollout --addon /srv/app.yaml --yes --timeout 20s';
}

const historyOf = async (machine) => (await succeed(machine, 'rollout history')).revisions.map(({ number }) => number);

test.serial('an add-on is applied, changed, taken back and removed, and no node is touched', async (t) => {
  const { cp1, api } = await cluster(t);
  const [host, node] = [cp1.snapshot(), fake.nodeIn(api, 'cp1').metadata.labels];
  const first = lineOf(cp1, deployment('web', { replicas: 1, strategy: { type: 'Recreate' } }), core('Service', 'web'));
  for (const changed of [true, false]) t.like(await succeed(cp1, first), { changed });

  const second = lineOf(cp1, deployment('web', { replicas: 2 }));
  const objects = structuredClone(api.objects);
  const { diff } = await succeed(cp1, `${second} --dry-run`);
  t.regex(diff, /^- +replicas: 1\n\+ +replicas: 2$/m);
  t.regex(diff, /delete.*Service.*web/);
  const isOfNodes = ([path]) => /\/(nodes|leases|pods)\//.test(path);
  t.deepEqual(...[api.objects, objects].map((all) => [...all].filter((entry) => !isOfNodes(entry))));
  const state = () => [api.get(WEB)?.spec.replicas, !!api.get(WEB)?.spec.strategy, !!api.get(at('services', 'web'))];
  await succeed(cp1, second);
  t.deepEqual(state(), [2, false, false]);

  for (const changed of [true, false]) t.like(await succeed(cp1, UNDO), { changed });
  t.deepEqual(state(), [1, true, true]);
  for (const changed of [true, false]) t.like(await succeed(cp1, 'rollout --remove-addon app --yes'), { changed });
  t.deepEqual(state(), [undefined, false, false]);
  await succeed(cp1, UNDO);
  t.deepEqual(state(), [1, true, true]);
  t.deepEqual(await historyOf(cp1), [1, 2, 3, 4, 5, 6]);
  cp1.remove('/srv/app.yaml');
  t.deepEqual([cp1.snapshot(), fake.nodeIn(api, 'cp1').metadata.labels], [host, node]);
});

test.serial('data, what it hangs on, and what the add-on has not created are never pruned', async (t) => {
  const { cp1, api } = await cluster(t);
  const { selector } = api.get(COREDNS).spec;
  const dns = deployment('coredns', { replicas: 3, selector }, { namespace: 'kube-system' });
  const data = ['ConfigMap', 'Secret', 'PersistentVolumeClaim', 'Namespace'].map((kind) => core(kind, 'data'));
  await succeed(cp1, lineOf(cp1, ...data, widgets(), widget('one', {}), dns, deployment('web'), deployment('db')));
  const { uid, labels } = api.get(WEB.replace(/web$/, 'db')).metadata;
  api.put(at('persistentvolumeclaims', 'owned'), { metadata: { name: 'owned', ownerReferences: [{ uid }] } });
  api.put(`${WEB}-copy`, deployment('web-copy', {}, { namespace: 'default', labels }));

  const before = [...api.objects.keys()];
  const { warnings } = await succeed(cp1, 'rollout --remove-addon app --yes');
  t.deepEqual(
    before.filter((path) => !api.get(path) && !path.includes('/leases/')),
    [WEB],
  );
  t.regex(warnings.join(), /they stay.*PersistentVolumeClaim/);
  t.regex(warnings.join(), /db is not pruned, since PersistentVolumeClaim\S*owned/);
});

test.serial('what the API server refuses stops the rollout before it begins, with its file and line', async (t) => {
  const { cp1, api } = await cluster(t);
  await succeed(cp1, lineOf(cp1, widgets(), deployment('web')));
  await pass(1000);
  const record = api.get(fake.RECORD);
  for (const [wrong, message] of [
    [deployment('web', { replica: 2 }), /app\.yaml:6: Deployment.*\.spec\.replica: field not declared/],
    [deployment('web', { selector: { matchLabels: { app: 'other' } } }), /app\.yaml:6: .*immutable/],
    [core('Service', 'web', { metadata: { namespace: 'nowhere' } }), /app\.yaml:6: .*"nowhere" not found/],
    [{ ...widget('one', {}), kind: 'Gadget' }, /app\.yaml:6: the cluster has no kind Gadget/],
    [widget('one', { sise: 1 }), /app\.yaml:6: .*\.spec\.sise: field not declared/],
  ])
    t.is(
      (await assertRefused(t, cp1, lineOf(cp1, core('ConfigMap', 'new'), wrong, widgets()), message)).exitCode,
      2,
      String(message),
    );
  await assertRefused(t, cp1, lineOf(cp1, core('ConfigMap', 'new')), /shares no object/);
  const line = lineOf(cp1, deployment('web', { replicas: 2 }));
  await assertRefused(t, cp1, `${line} --remove-addon app`, /both given and removed/);
  await assertRefused(t, cp1, `${line} --selector a=b`, /whole cluster/);
  cp1.write({ '/srv/other.yaml': cp1.read('/srv/app.yaml') });
  await assertRefused(t, cp1, line.replace('app', 'other'), /other\.yaml:1: .* is also in \/srv\/app\.yaml/);
  t.deepEqual([api.get(fake.RECORD), api.get(at('configmaps', 'new'))], [record, undefined]);
});

test.serial('an object waits for its CRD, for a new version of that, and for its webhook', async (t) => {
  const { cp1, api } = await cluster(t);
  const colours = (...names) => widgets({ colour: { type: 'string', enum: names } });
  const running = succeed(cp1, lineOf(cp1, widget('one', { size: 1 }), gate(), widgets(), deployment('web')));
  await fake.until(() => api.get(WEB));
  await pass(5000);
  t.falsy(api.get(WIDGET));
  api.put(at('endpoints', 'gate'), core('Endpoints', 'gate'));
  await running;
  t.deepEqual(api.get(WIDGET).spec, { size: 1 });
  for (const colour of ['red', 'blue']) {
    await succeed(cp1, lineOf(cp1, widget('one', { colour }), colours('red', colour), deployment('web')));
    t.deepEqual(api.get(WIDGET).spec, { colour });
  }
  const { error } = await resultOf(cp1, lineOf(cp1, widget('one', { colour: 'x' }), colours('red'), deployment('web')));
  t.regex(error.message, /app\.yaml:1: .*Unsupported value/);
});

test.serial('an object that stays as it is does not wait for a new webhook', async (t) => {
  const { cp1 } = await cluster(t);
  const objects = [widgets(), widget('one', { size: 1 })];
  await succeed(cp1, lineOf(cp1, ...objects));
  t.like(await succeed(cp1, lineOf(cp1, ...objects, gate())), { changed: true });
});

test.serial("no Secret's value is shown, or stored outside a Secret, and a key that is dropped goes", async (t) => {
  const { cp1, api } = await cluster(t);
  const annotations = { 'kubectl.kubernetes.io/last-applied-configuration': 'hunter0' };
  const secret = (stringData) => core('Secret', 'login', { metadata: { annotations }, stringData });
  let printed = '';
  for (const values of [{ a: 'hunter1', b: 'hunter2' }, { a: 'hunter3' }, { '.dockerconfigjson': 'hunter4' }])
    for (const more of ['--dry-run', '--verbose -o json'])
      printed += Object.values(await cp1.cli(`nodeboot ${lineOf(cp1, secret(values))} ${more}`)).join('\n');
  t.deepEqual(api.get(at('secrets', 'login')).data, { a: btoa('hunter3') });
  t.regex(printed, /^\+ +a: \(another value\)$/m);
  t.regex(printed, /app\.yaml:1: Secret.*data\[\.dockerconfigjson]: Invalid value/);
  cp1.remove('/srv/app.yaml');
  const open = [...api.objects].filter(([path]) => !path.includes('/secrets/'));
  t.notRegex(JSON.stringify([printed, open, cp1.tree()]), new RegExp(`hunter|${btoa('hunter')}`));
});

test.serial('a rollout that is killed is finished by the same command, or taken back', async (t) => {
  const { cp1, api } = await cluster(t);
  // An undo that goes too far would take this back.
  await succeed(cp1, lineOf(cp1, deployment('web', { replicas: 1 }), core('Service', 'old')));
  const line = lineOf(cp1, deployment('web', { replicas: 2 }), core('Service', 'new'));
  const state = () => [
    api.get(WEB)?.spec.replicas,
    ...api.list(at('services', '').slice(0, -1)).map(({ metadata }) => metadata.name),
  ];
  const killAt = (moment, command) =>
    killWhen(
      cp1,
      (change) => moment.test(change),
      () => resultOf(cp1, command),
    );
  for (const moment of [/kubeadm-config/, /deployments/, /DELETE \S+services/]) {
    await killAt(moment, line);
    await succeed(cp1, UNDO);
    t.deepEqual(state(), [1, 'old'], String(moment));
    await killAt(moment, line);
    await succeed(cp1, line);
    t.deepEqual(state(), [2, 'new'], String(moment));
    await succeed(cp1, UNDO);
  }

  await succeed(cp1, line);
  await killAt(/kubeadm-config/, `${UNDO} --to 1`);
  await succeed(cp1, 'rollout --yes');
  t.deepEqual(state(), [undefined]);
});

test.serial('a node that is behind still catches up after add-ons have failed and been taken back', async (t) => {
  const { world, cp1, w1, api } = await fake.rolloutCluster(t, 'w1');
  cp1.catchesUp = true;
  w1.stopDaemon();
  await w1.publishStop();
  cp1.write({ '/srv/conf/web.yaml': manifestText(deployment('web', { replicas: 1 })) });
  const documents = { Kubelet: { maxPods: 150 }, Nodeboot: { addons: ['web.yaml'], rollout: { replace: false } } };
  cp1.write({ '/srv/conf/all.yaml': configText(documents) });
  await succeed(cp1, 'rollout --config /srv/conf/all.yaml --yes');
  t.deepEqual([...fake.maxPodsOf(world), api.get(WEB).spec.replicas], [150, undefined, 1]);
  t.deepEqual(await historyOf(cp1), [1, 2]);

  const { error } = await resultOf(cp1, lineOf(cp1, widgets(), gate(), widget('one', {}), core('Service', 'gate')));
  t.regex(`${error.message} ${error.hint}`, /app\.yaml:\d+: Widget.*failed calling webhook[^]*rollout undo/);
  await succeed(cp1, UNDO);
  t.deepEqual([!!api.get(WEB), api.get(at('services', 'gate'))], [true, undefined]);
  await fake.startDaemon(t, w1);
  await fake.until(() => fake.marksIn(api).length === 0);
  t.deepEqual(fake.maxPodsOf(world), [150, 150]);
});

test.serial('the version that a node is owed outlasts a rollout of add-ons that has failed', (t) => {
  const previous = { phase: 'failed', change: {}, task: { addons: true }, owedVersion: 'v1.34.3' };
  const all = [{ metadata: { labels: { [fake.UPDATE_LABEL]: '0123abcd.behind' } } }];
  t.is(owedVersionOf({ previous, all, stored: { cluster: { kubernetesVersion: 'v1.34.3' } } }), 'v1.34.3');
});
