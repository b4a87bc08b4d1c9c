import test from 'ava';
import { untilHealthy } from '../helpers/breakages.js';
import { argsOf, succeed } from '../helpers/control-plane-lab.js';
import { eventually, removeHosts, startHost } from '../helpers/lab.js';

test.afterEach.always(removeHosts);

test('a worker joins a cluster whose ca.crt holds an intermediate CA and its root', async (t) => {
  const cp = await startHost('cp', 10);
  const request = 'openssl req -x509 -newkey rsa:2048 -nodes -days 30 -addext basicConstraints=critical,CA:TRUE';
  await cp.sh(`mkdir -p /etc/kubernetes/pki && cd /etc/kubernetes/pki
    ${request} -subj /CN=root -keyout /root/root.key -out /root/root.crt
    ${request} -subj /CN=intermediate -CA /root/root.crt -CAkey /root/root.key -keyout ca.key -out ca.crt
    cat /root/root.crt >>ca.crt`);
  const { token, caCertHash, joinCommand } = await succeed(cp, 'init --skip-phases addon');
  const w1 = await startHost('w1', 11);
  // By the intermediate's pin alone. The node's certificate shows that the controller manager signs.
  await succeed(w1, `join ${cp.address}:6443 --token ${token} --discovery-token-ca-cert-hash ${caCertHash}`);
  t.false((await succeed(w1, `join ${argsOf(joinCommand)}`)).changed);
  t.is(await w1.read('/etc/kubernetes/pki/ca.crt'), await cp.read('/etc/kubernetes/pki/ca.crt'));
});

test('certificates from a clock that was two years ahead are renewed by the daemon', async (t) => {
  const cp = await startHost('cp', 10);
  await succeed(cp, 'init --skip-phases addon');
  await cp.write('/srv/ahead.cjs', 'const { now } = Date; Date.now = () => now() + 730 * 86400000;');
  const renewAhead = () => cp.attempt('NODE_OPTIONS="-r /srv/ahead.cjs" nodeboot certs renew all --no-restart');
  t.regex((await renewAhead()).stderr, /signs nothing .* ahead of that of https/);

  // With no API server to compare with, a clock that is ahead looks like a long shutdown.
  await cp.sh(
    'systemctl stop kubelet && kill -KILL $(pidof kube-apiserver etcd kube-scheduler kube-controller-manager)',
  );
  t.like(await renewAhead(), { exitCode: 0 });
  await cp.sh('systemctl start kubelet');
  await eventually('the fault', async () => /not valid before/.test((await cp.attempt('nodeboot status')).stdout));

  t.true((await succeed(cp, 'daemon pass')).changes.some(({ target }) => target.endsWith('/apiserver.crt')));
  await untilHealthy(cp);
});
