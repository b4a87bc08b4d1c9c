import test from 'ava';
import { argsOf, succeed } from '../helpers/control-plane-lab.js';
import { MARKER, filesWith, keepAdminCertificate, statusesFor, writeMarker } from '../helpers/hardened-lab.js';
import { eventually, removeHosts, runPod, startHost } from '../helpers/lab.js';
import { nodesOf } from '../helpers/rollout-lab.js';

test.after.always(removeHosts);

test('a hardened cluster keeps its Secrets to itself, and its CA is rotated without the administrators', async (t) => {
  const [cp, w1] = await Promise.all([startHost('cp', 10), startHost('w1', 20)]);
  const made = await succeed(cp, 'init --hardened');
  await succeed(w1, `join ${argsOf(made.joinCommand)} --wait ready`);
  await writeMarker(cp);
  t.is(await filesWith(cp, MARKER), '');
  t.regex(await cp.sh('grep marker /var/log/kubernetes/audit/audit.log'), /"verb":"create"/);
  t.is(await w1.sh('stat -c %a /var/lib/kubelet/config.yaml'), '600');

  const old = await keepAdminCertificate(cp);
  await eventually('the daemons', async () =>
    (await nodesOf(cp)).every(({ metadata }) => metadata.annotations['nodeboot/daemon']),
  );
  await cp.kubectl('delete clusterrolebinding kubeadm:cluster-admins');
  await cp.sh('rm /etc/kubernetes/super-admin.conf');
  const { caCertHash } = await succeed(cp, 'rotate ca --yes');
  t.false(made.joinCommand.includes(caCertHash));
  t.deepEqual(await statusesFor([cp], old), ['401']);

  await succeed(cp, 'init phase kubeconfig super-admin');
  await cp.sh(
    'kubectl --kubeconfig /etc/kubernetes/super-admin.conf create clusterrolebinding admins --clusterrole cluster-admin --group kubeadm:cluster-admins',
  );
  t.is(await runPod(cp, 'w1', 'echo logs'), 'logs');
});
