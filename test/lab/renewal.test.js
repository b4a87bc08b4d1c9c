import test from 'ava';
import { untilHealthy } from '../helpers/breakages.js';
import { eventually, removeHosts, runPod } from '../helpers/lab.js';
import { startFirst, untilRenewed } from '../helpers/recovery-lab.js';

test.after.always(removeHosts);

test("the daemon renews certificates that live for a minute and a half, and approves only a kubelet's own names", async (t) => {
  const { cp1, addWorker } = await startFirst('--skip-phases addon', 'certificateValidityPeriod: 90s');
  const w1 = await addWorker();
  await w1.sh(`cd /root && openssl req -new -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key -out csr \
    -subj /O=system:nodes/CN=system:node:w1 -addext subjectAltName=DNS:w1,IP:10.96.0.1`);
  const spec = {
    request: btoa(await w1.read('/root/csr')),
    signerName: 'kubernetes.io/kubelet-serving',
    usages: ['digital signature', 'server auth'],
  };
  const request = {
    apiVersion: 'certificates.k8s.io/v1',
    kind: 'CertificateSigningRequest',
    metadata: { name: 'greedy' },
    spec,
  };
  await w1.sh('kubectl --kubeconfig /etc/kubernetes/kubelet.conf create --validate=false -f -', {
    input: JSON.stringify(request),
  });
  const decision = () => cp1.kubectl('get csr greedy -o jsonpath={.status.conditions[0].message}');
  t.is(await eventually('a decision', decision), 'Denied by nodeboot: 10.96.0.1 belongs to an API server');

  await untilRenewed(cp1);
  await untilHealthy(cp1);
  // The API server checks the kubelet's certificate before it gives a log.
  t.is(await runPod(cp1, 'w1', 'echo served'), 'served');
});
