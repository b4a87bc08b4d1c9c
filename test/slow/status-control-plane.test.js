// The faults of a control plane that no edit of a manifest fixes. Each fix is the step that the hint names.
import test from 'ava';
import { assertNamed, untilHealthy } from '../helpers/breakages.js';
import { argsOf, succeed } from '../helpers/control-plane-lab.js';
import { lab, labHost, removeHosts, startHost } from '../helpers/lab.js';

const [cp1, cp2] = [labHost('cp1', 10), labHost('cp2', 11)];
const PKI = '/etc/kubernetes/pki/etcd';
const ETCDCTL = `etcdctl --cacert ${PKI}/ca.crt --cert ${PKI}/peer.crt --key ${PKI}/peer.key`;
let join;

test.before(async () => {
  await startHost('cp1', 10, { version: '1.33.4' });
  const made = await succeed(cp1, `init --control-plane-endpoint ${cp1.address} --upload-certs --skip-phases addon`);
  join = `join ${argsOf(made.controlPlaneJoinCommand)}`;
  await untilHealthy(cp1);
});

test.after.always(removeHosts);

test("status names etcd's damaged database", async (t) => {
  await succeed(cp1, 'backup /root/backup.tar');
  await assertNamed(t, cp1, {
    by: 'pkill -STOP -x etcd; dd if=/dev/urandom of=/var/lib/etcd/member/snap/db bs=4k seek=2 count=200 conv=notrunc; pkill -KILL -x etcd',
    fix: () => succeed(cp1, 'restore /root/backup.tar --yes'),
    ...{ probes: ['etcd'], says: /data in \/var\/lib\/etcd is damaged/, hint: /nodeboot restore BACKUP/ },
  });
});

test('status names a member that was removed from etcd', async (t) => {
  await startHost('cp2', 11, { version: '1.33.4' });
  await succeed(cp2, join);
  await assertNamed(t, cp2, {
    by: () =>
      cp1.sh(`until ${ETCDCTL} member remove $(${ETCDCTL} member list | grep cp2 | cut -d, -f1); do sleep 1; done`),
    async fix() {
      await succeed(cp1, 'remove cp2 --yes');
      await succeed(cp2, 'reset --force');
      await succeed(cp2, join);
    },
    ...{ probes: ['etcd'], says: /^This member was removed/, hint: /nodeboot remove cp2.*nodeboot reset.*join again/ },
  });
  await succeed(cp2, 'reset --force');
  await cp2.remove();
  await cp1.kubectl('delete node cp2 --ignore-not-found');
});

test('status names a kubelet that is ahead of the API server', async (t) => {
  await lab(['stage', 'cp1']);
  await assertNamed(t, cp1, {
    by: 'ln -sf /opt/next/kubelet /usr/bin/kubelet && systemctl restart kubelet',
    fix: () => succeed(cp1, 'upgrade apply v1.34.3 --yes'),
    ...{ probes: ['version'], says: /kubelet is 1.34.3 and the API server 1.33.4/, hint: /upgrade apply v1.34.3/ },
  });
});
