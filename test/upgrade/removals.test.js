import test from 'ava';
import { etcdRefuses, removedIn } from '../../src/upgrade/removals.ts';

test('a flag is removed from one component, not from all', (t) => {
  t.is(removedIn('kube-apiserver', 'cloud-provider'), 33);
  t.is(removedIn('kube-controller-manager', 'cloud-provider'), undefined);
  t.is(removedIn('kube-controller-manager', 'horizontal-pod-autoscaler-upscale-delay'), 31);
  t.is(removedIn('kube-scheduler', 'profiling'), undefined);
});

test('admission plugins, API versions and controllers', (t) => {
  t.is(removedIn('admission-plugin', 'PersistentVolumeLabel'), 31);
  t.is(removedIn('admission-plugin', 'NodeRestriction'), undefined);
  t.is(removedIn('api', 'scheduling.k8s.io/v1alpha2'), 37);
  t.is(removedIn('api', 'flowcontrol.apiserver.k8s.io/v1beta3'), 32);
  t.is(removedIn('api', 'api/all'), undefined);
  t.is(removedIn('controller', 'node-route-controller'), 37);
  t.is(removedIn('controller', 'route'), 37);
  t.is(removedIn('controller', 'bootstrapsigner'), undefined);
});

test('etcd refuses the flags that it has dropped or does not have yet', (t) => {
  const refusing = (flag) => [5, 6, 7].filter((minor) => etcdRefuses(flag, minor));
  t.deepEqual(refusing('snapshot-count'), []);
  t.deepEqual(refusing('enable-v2'), [6, 7]);
  t.deepEqual(refusing('experimental-enable-v2v3'), [6, 7]);
  t.deepEqual(refusing('discovery'), [7]);
  t.deepEqual(refusing('experimental-initial-corrupt-check'), [7]);
  t.deepEqual(refusing('feature-gates'), [5]);
  t.deepEqual(refusing('watch-progress-notify-interval'), [5]);
  t.deepEqual(refusing('experimental-warning-unary-request-duration'), [5, 7]);
});
