// What a rollout merges, and what a node refuses, on fake machines.
import test from 'ava';
import { argList, configText } from '../helpers/config-text.js';
import { haCluster } from '../helpers/fake-ha.js';
import { installedCluster, marksIn, rolloutCluster, rolloutOf } from '../helpers/fake-rollout.js';
import { ENCRYPTING } from '../helpers/fake-secrets.js';
import { API_SERVER, assertRefused, editSettings, resultOf, settingsIn, succeed } from '../helpers/fake-upgrade.js';

const AUDIT = { name: 'audit', hostPath: '/srv/audit', mountPath: '/audit', pathType: 'Directory' };
const namesIn = (api, list) => settingsIn(api).apiServer[list]?.map(({ name }) => name);

test.serial(
  'volumes and variables merge by name, null takes an entry out, and every host must have the path',
  async (t) => {
    const { world, cp1, cp2, cp3, api } = await haCluster(t);
    const [encryption] = ENCRYPTING.extraVolumes.map(({ name }) => name);
    const apiServer = { extraVolumes: [AUDIT], extraEnvs: argList({ A: '1', B: '2' }), extraArgs: argList({ v: '2' }) };
    const line = rolloutOf(cp1, { Cluster: { apiServer } });
    for (const machine of [cp1, cp2]) machine.write({ '/srv/audit/policy.yaml': '' });
    await assertRefused(
      t,
      cp1,
      line,
      /cp3: \[ExtraVolumes\] \/srv\/audit, which the volume audit names, does not exist/,
    );
    t.deepEqual(
      [world.machines.filter((machine) => machine.read(API_SERVER).includes('/audit')), marksIn(api)],
      [[], []],
    );

    cp3.write({ '/srv/audit/policy.yaml': '' });
    await succeed(cp1, line);
    t.deepEqual(namesIn(api, 'extraVolumes'), [encryption, 'audit']);

    const removing = { extraEnvs: [{ name: 'A', value: null }], extraArgs: { v: null } };
    for (const extraVolumes of [[{ name: 'audit', hostPath: null }], { audit: null }]) {
      await succeed(cp1, rolloutOf(cp1, { Cluster: { apiServer: { ...removing, extraVolumes } } }));
      t.deepEqual(
        ['extraVolumes', 'extraEnvs', 'extraArgs'].map((list) => namesIn(api, list)),
        [[encryption], ['B'], ['encryption-provider-config']],
      );
    }
    const lost = rolloutOf(cp1, { Cluster: { apiServer: { extraVolumes: { [encryption]: null } } } });
    await assertRefused(t, cp1, lost, /encryption-provider-config/);
  },
);

test.serial('a threshold that a node is past already is refused, by a rollout, a join and the daemon', async (t) => {
  const { cp1, w1, api } = await rolloutCluster(t, 'w1');
  const soft = { evictionSoft: { 'nodefs.available': '99.9%' }, evictionSoftGracePeriod: { 'nodefs.available': '1m' } };
  const hard = { evictionHard: { 'nodefs.available': '99.9%' } };
  for (const Kubelet of [hard, soft])
    await assertRefused(t, cp1, rolloutOf(cp1, { Kubelet }), /\[Eviction\] .*nodefs\.available<99\.9%/);
  t.notRegex(JSON.stringify(settingsIn(api, 'kubelet-config')), /99\.9/);

  w1.write({ '/etc/nodeboot/config.yaml': configText({ Kubelet: hard }) });
  await assertRefused(t, w1, 'join', /\[Eviction\]/);
  t.regex(JSON.stringify(await resultOf(w1, 'daemon pass')), /\[Eviction\]/);
  t.notRegex(w1.read('/var/lib/kubelet/config.yaml'), /99\.9/);
});

test.serial('a check that the rollout is told to ignore stops neither the downloads nor the update', async (t) => {
  const { cp1 } = await installedCluster(t);
  await editSettings(cp1, { featureGates: { CPUManager: true } }, 'kube-proxy');
  await assertRefused(t, cp1, 'rollout 1.34.3 --yes', /\[RemovedSettings\]/);
  await succeed(cp1, 'rollout 1.34.3 --yes --ignore-preflight-errors RemovedSettings');
  t.is(cp1.kubeletVersion, '1.34.3');
});

test.serial('with drift: report, an update fails and names the edit that it would replace', async (t) => {
  const { cp1, w1 } = await rolloutCluster(t, 'w1');
  w1.write({ '/etc/nodeboot/config.yaml': configText({ Nodeboot: { daemon: { drift: 'report' } } }) });
  await w1.daemonPass();
  await succeed(cp1, rolloutOf(cp1, { Kubelet: { maxPods: 150 } }));
  w1.edit('/var/lib/kubelet/config.yaml', 'maxPods: 150', 'maxPods: 42');
  const { error } = await resultOf(cp1, rolloutOf(cp1, { Kubelet: { maxPods: 160 } }));
  t.regex(error.message, /w1: \[Drift\] .*\/var\/lib\/kubelet\/config\.yaml/);
  t.regex(w1.read('/var/lib/kubelet/config.yaml'), /maxPods: 42/);
});
