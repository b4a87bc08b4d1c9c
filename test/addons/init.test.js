// The add-ons of an init, on fake machines.
import test from 'ava';
import { core, deployment, manifestText, widget, widgets } from '../helpers/addons.js';
import { configText } from '../helpers/config-text.js';
import { killWhen } from '../helpers/disturb.js';
import { fakeWorld } from '../helpers/fake-control-plane.js';
import { assertRefused, resultOf, succeed } from '../helpers/fake-upgrade.js';

const INIT = 'init --config /srv/cluster.yaml';
const WEB = '/apis/apps/v1/namespaces/shop/deployments/web';

const shop = (spec) =>
  manifestText(
    widget('one', { size: 1 }),
    deployment('web', spec, { namespace: 'shop' }),
    core('Namespace', 'shop'),
    widgets(),
  );

function machineWith(t, text) {
  const config = configText({ Cluster: { encryptionAlgorithm: 'ECDSA-P256' }, Nodeboot: { addons: ['shop.yaml'] } });
  return fakeWorld(t).machine('cp1', { files: { '/srv/cluster.yaml': config, '/srv/shop.yaml': text } });
}

test.serial('an init applies its add-ons as one revision, and later only those that have changed', async (t) => {
  const cp1 = await machineWith(t, shop({ replicas: 1 }).replace('apps/v1', 'extensions/v1beta1'));
  await assertRefused(t, cp1, INIT, /^\/srv\/shop\.yaml:8: a Deployment is apps\/v1/);
  cp1.write({ '/srv/shop.yaml': shop({ replicas: 1 }) });
  t.regex(JSON.stringify((await succeed(cp1, `${INIT} --dry-run`)).changes), /Deployment\/shop\/web/);
  await succeed(cp1, INIT);
  const api = await cp1.api();
  t.like(api.get('/apis/lab.invalid/v1/namespaces/default/widgets/one'), { spec: { size: 1 } });
  t.is((await succeed(cp1, 'rollout history')).revisions.length, 1);

  cp1.write({ '/srv/next/shop.yaml': shop({ replicas: 2 }) });
  await succeed(cp1, 'rollout --addon /srv/next/shop.yaml --yes');
  await succeed(cp1, `${INIT} --node-label a=b`);
  await succeed(cp1, 'init');
  await succeed(cp1, 'upgrade node');
  t.false((await succeed(cp1, INIT)).changes.some(({ target }) => /web|addon/.test(target)));
  t.is(api.get(WEB).spec.replicas, 2);

  cp1.write({ '/srv/shop.yaml': shop({ replica: 3 }) });
  await assertRefused(t, cp1, `${INIT} --node-label c=d`, /shop\.yaml:8: .*field not declared/);
  cp1.write({ '/srv/shop.yaml': shop({ replicas: 3 }) });
  for (const changed of [true, false]) t.like(await succeed(cp1, INIT), { changed });
  t.is(api.get(WEB).spec.replicas, 3);
  await succeed(cp1, 'rollout undo --yes');
  t.is(api.get(WEB).spec.replicas, 2);
});

test.serial('an init that stops at its add-ons keeps the cluster, and the same command finishes it', async (t) => {
  const cp1 = await machineWith(t, shop({ replica: 1 }));
  t.regex((await resultOf(cp1, INIT)).error.message, /shop\.yaml:8: .*field not declared/);
  const starts = [...cp1.podStarts];
  cp1.write({ '/srv/shop.yaml': shop({ replicas: 1 }) });
  await killWhen(
    cp1,
    (change) => change.includes(WEB),
    () => resultOf(cp1, INIT),
  );
  await succeed(cp1, INIT);
  t.deepEqual([(await cp1.api()).get(WEB).spec.replicas, cp1.podStarts], [1, starts]);
});
