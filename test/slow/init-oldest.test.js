import test from 'ava';
import { succeed } from '../helpers/control-plane-lab.js';
import { removeHosts, runPod, startHost, untilReady } from '../helpers/lab.js';

test.after.always(removeHosts);

test('init with no flags makes a 1.30 cluster whose DNS and logs work', async (t) => {
  const cp = await startHost('cp', 10, { version: '1.30.3' });
  await succeed(cp, 'init');
  await untilReady(cp, cp);
  t.regex(await cp.sh('kubeadm certs check-expiration'), /Reading configuration from the cluster[^]*^apiserver /m);
  const logs = await runPod(cp, 'cp', 'until nslookup -type=a kubernetes.default.svc.cluster.local; do sleep 1; done');
  t.regex(logs, /Server:\s+10\.96\.0\.10[^]*Address: 10\.96\.0\.1$/m);
});
