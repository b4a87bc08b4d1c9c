import test from 'ava';
import { unmetNeeds } from '../../src/kubelet/gate-dependencies.ts';
import { assertRefused, oldCluster } from '../helpers/fake-upgrade.js';

const pairsOf = (gates, minor) => unmetNeeds(Object.entries(gates), minor).map(({ gate, needs }) => `${gate}>${needs}`);

test('the defaults of every version meet their own needs', (t) => {
  for (const minor of [34, 35, 36, 37]) t.deepEqual(pairsOf({}, minor), []);
});

test('a gate that is off is named with each gate that is on and needs it', (t) => {
  const off = { 'kube:ContainerRestartRules': 'false' };
  t.deepEqual(pairsOf(off, 35), []);
  t.deepEqual(pairsOf(off, 36), ['RestartAllContainersOnContainerExits>ContainerRestartRules']);
  t.deepEqual(pairsOf({ ...off, RestartAllContainersOnContainerExits: false }, 36), []);
  t.deepEqual(pairsOf({ GracefulNodeShutdown: false }, 34), []);
  t.is(pairsOf({ GracefulNodeShutdown: false }, 35).length, 2);
});

test('so is one that is off by default, unless AllAlpha or AllBeta may turn it on', (t) => {
  const on = { ClusterTrustBundleProjection: true };
  t.deepEqual(pairsOf(on, 36), ['ClusterTrustBundleProjection>ClusterTrustBundle']);
  t.deepEqual(pairsOf(on, 37), []);
  t.deepEqual(pairsOf({ ...on, AllBeta: true }, 36), []);
});

test.serial('upgrade plan names the pair, for a component and for the kubelet', async (t) => {
  const extraArgs = [{ name: 'feature-gates', value: 'MatchLabelKeysInPodTopologySpread=false' }];
  const documents = {
    ClusterConfiguration: { scheduler: { extraArgs } },
    KubeletConfiguration: { featureGates: { GracefulNodeShutdown: false, WindowsGracefulNodeShutdown: false } },
  };
  const { cp1 } = await oldCluster(t, { version: '1.34.3', documents });
  const { checks } = await assertRefused(t, cp1, 'upgrade plan 1.35.0', /RemovedSettings/);
  t.deepEqual(
    checks.flatMap(({ check, outcome, message, hint }) =>
      check === 'RemovedSettings' && outcome === 'fail' ? `${message}. ${hint}` : [],
    ),
    [
      'kube-scheduler: the feature gate MatchLabelKeysInPodTopologySpread is off, and in 1.35 MatchLabelKeysInPodTopologySpreadSelectorMerge is on and needs it (from its extraArgs). Turn MatchLabelKeysInPodTopologySpread on, or set MatchLabelKeysInPodTopologySpreadSelectorMerge=false as well.',
      'kubelet: the feature gate GracefulNodeShutdown is off, and in 1.35 GracefulNodeShutdownBasedOnPodPriority is on and needs it (from its config and flags). Turn GracefulNodeShutdown on, or set GracefulNodeShutdownBasedOnPodPriority=false as well.',
    ],
  );
});
