import test from 'ava';
import { etcdPod } from '../../src/manifests/etcd.render.ts';
import { dataDirOfPod } from '../../src/manifests/read-pod.ts';
import { controlPlane } from '../helpers/control-plane.js';

test("etcd's data folder is found through a mount that has a subPath", (t) => {
  const extraArgs = [{ name: 'data-dir', value: '/disk/data/' }];
  const pod = etcdPod(controlPlane(), { dataDir: '/disk', extraArgs });
  t.is(dataDirOfPod(pod), '/disk/data');
  pod.spec.containers[0].volumeMounts[0].subPath = 'etcd';
  t.is(dataDirOfPod(pod), '/disk/etcd/data');
});
