import test from 'ava';
import { buildCluster } from '../helpers/kubespray-lab.js';
import { removeHosts } from '../helpers/lab.js';

test.after.always(removeHosts);

test("kubespray's lines build two control planes and a worker, which runs a pod", async (t) => {
  await buildCluster(t);
});
