// A backup that was taken in the middle of a rollout.
import test from 'ava';
import { CORDON_LABEL } from '../../../src/rollout/node-labels.ts';
import { killWhen } from '../../helpers/disturb.js';
import { outcome } from '../../helpers/fake-control-plane.js';
import {
  editNode,
  kubeletConfigOf,
  marksIn,
  RECORD,
  rolloutCluster,
  rolloutOf,
  stepOf,
  withDaemons,
} from '../../helpers/fake-rollout.js';
import { resultOf, succeed } from '../../helpers/fake-upgrade.js';

const RESTORE = 'restore /b.tar --yes';
const LEASES = '/apis/coordination.k8s.io/v1/namespaces/kube-system/leases';
const recordIn = (api) => JSON.parse(api.get(RECORD).data['rollout.json']);

/** When the backup is taken, w1 is cordoned and has been told to apply the change, and has not seen that yet. */
async function backedUpInRollout(t) {
  const cluster = await rolloutCluster(t, 'w1');
  const { cp1, w1, api } = cluster;
  api.events.on(
    'change',
    (path, { object }) =>
      /"prepared"/.test(object?.metadata.annotations?.['nodeboot/rollout']) && path.endsWith('/w1') && w1.stopDaemon(),
  );
  await killWhen(
    cp1,
    () => stepOf(api, 'w1') === 'apply',
    () => resultOf(cp1, rolloutOf(cp1, { KubeletConfiguration: { maxPods: 150 } })),
  );
  cp1.stopDaemon();
  editNode(api, 'w1', { metadata: { labels: { [CORDON_LABEL]: recordIn(api).id } }, spec: { unschedulable: true } });
  for (const name of ['nodeboot-other', 'theirs']) api.put(`${LEASES}/${name}`, { metadata: { name } });
  await succeed(cp1, 'backup /b.tar');
  return cluster;
}

test.serial("a restore aborts the rollout, and clears its labels, its cordons and nodeboot's Leases", async (t) => {
  const { world, cp1, w1, api: old } = await backedUpInRollout(t);
  editNode(old, 'cp1', { spec: { unschedulable: true } });
  await succeed(cp1, 'backup /b.tar');
  await succeed(cp1, RESTORE);
  const api = await cp1.api();
  const leases = api.list(LEASES).map(({ metadata }) => metadata.name);
  t.deepEqual([recordIn(api).phase, marksIn(api)], ['aborted', ['cp1 cordoned']]);
  t.deepEqual(
    leases.filter((name) => /nodeboot|theirs/.test(name)),
    ['theirs'],
  );

  await world.settle();
  await withDaemons(t, { world, cp1 });
  await succeed(cp1, rolloutOf(cp1, { KubeletConfiguration: { maxPods: 160 } }));
  t.is(kubeletConfigOf(w1).maxPods, 160);
  api.put(`${LEASES}/nodeboot-other`, { metadata: { name: 'nodeboot-other' } });
  t.like(await succeed(cp1, RESTORE), { changed: false });
});

test.serial(
  'a daemon that sees the restored labels first makes no update, and the same command clears them',
  async (t) => {
    const { world, cp1, w1 } = await backedUpInRollout(t);
    await killWhen(
      cp1,
      (change) => change.startsWith('api call PATCH /api/v1/nodes/w1'),
      () => resultOf(cp1, RESTORE),
    );
    await world.settle();
    const api = await cp1.api();
    t.deepEqual([stepOf(api, 'w1'), recordIn(api).phase], ['apply', 'running']);
    await outcome(w1.daemonPass());
    t.not(kubeletConfigOf(w1).maxPods, 150);

    await succeed(cp1, RESTORE);
    t.deepEqual([recordIn(api).phase, marksIn(api)], ['aborted', []]);
  },
);
