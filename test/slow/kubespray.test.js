// What kubespray runs on a cluster that it has built, with nodeboot linked as kubeadm.
import { X509Certificate } from 'node:crypto';
import test from 'ava';
import { etcdMembers, processesOf } from '../helpers/control-plane-lab.js';
import { buildCluster, CONFIG, joinConfig, mainConfig, SSL, template } from '../helpers/kubespray-lab.js';
import { kubeletArgs } from '../helpers/lab-worker.js';
import { eventually, removeHosts } from '../helpers/lab.js';
import { NEW, OLD, allAt, installKubelet, stage, settledVersionsOf } from '../helpers/upgrade-lab.js';

let cp, cp2, w1;
test.before(async (t) => {
  ({ cp, cp2, w1 } = await buildCluster(t, OLD));
});
test.after.always(removeHosts);

test("the upgrade play, which installs each node's kubelet before it calls kubeadm", async (t) => {
  const lines = [
    [cp, `upgrade apply -y v${NEW} --config=${CONFIG}`],
    [cp2, `upgrade node --config=${CONFIG}`],
  ];
  for (const [host, line] of lines) {
    await stage(host);
    await installKubelet(host);
    await template(host, CONFIG, mainConfig(NEW));
    await host.sh(`timeout -k 600s 600s kubeadm ${line}`);
    t.true((await kubeletArgs(host)).includes('--config=/etc/kubernetes/kubelet-config.yaml'));
  }
  for (const host of [cp, cp2]) t.deepEqual(await settledVersionsOf(host), allAt(NEW));
});

test('a later play adds a name to the certificate, and runs the phases that rewrite the rest', async (t) => {
  await template(cp, CONFIG, mainConfig(NEW, 'new.example'));
  await cp.sh(`rm ${SSL}/apiserver.crt ${SSL}/apiserver.key && kubeadm init phase certs apiserver --config=${CONFIG}`);
  t.truthy(new X509Certificate(await cp.read(`${SSL}/apiserver.crt`)).checkHost('new.example'));

  for (const phase of ['upload-config all', 'addon kube-proxy', 'etcd local', 'control-plane all']) {
    await cp.sh(`kubeadm init phase ${phase} --config ${CONFIG}`);
  }
  t.regex(await cp.kubectl('get -n kube-system cm kubeadm-config -o yaml'), /- new\.example/);
});

test('the timer that renews certificates finds what is due', async (t) => {
  const due = (seconds) =>
    cp.sh(`kubeadm certs check-expiration -o jsonpath="{.certificates[?(@.residualTime<${seconds}.0)]}"`);
  t.regex(await cp.sh('kubeadm certs check-expiration'), /^admin\.conf .* 364d +ca +no/m);
  t.is(await due(37 * 86_400), '');
  t.regex(await due(400 * 86_400), /"name":"apiserver"/);

  const before = await cp.read(`${SSL}/apiserver.crt`);
  await cp.sh('kubeadm certs renew all');
  t.not(await cp.read(`${SSL}/apiserver.crt`), before);
  t.is(await cp.kubectl('get --raw /readyz'), 'ok');
});

test('a reset takes a control plane out, and leaves the unit and the link that kubespray made', async (t) => {
  await cp2.sh(`kubeadm reset -f --cert-dir ${SSL}`);
  t.deepEqual(await eventually('etcd', () => etcdMembers(cp)), ['cp']);
  t.is(await processesOf(cp2), '');
  t.is(await cp2.sh(`readlink /etc/kubernetes/pki; ls -A ${SSL}`), SSL);
  await cp2.sh('test -f /etc/systemd/system/kubelet.service -a -f /etc/kubernetes/kubelet.env');
});

test('the phases that bring a worker the certificates of etcd', async (t) => {
  const uploaded = await cp.sh(`kubeadm init phase --config ${CONFIG} upload-certs --upload-certs`);
  const controlPlane = { certificateKey: uploaded.split('\n').at(-1) };
  const token = await cp.sh('kubeadm token create');
  await template(w1, '/tmp/certs.yaml', joinConfig(w1, token, { unsafeSkipCAVerification: true }, { controlPlane }));
  for (const phase of ['download-certs', 'certs']) {
    await w1.sh(`kubeadm join phase control-plane-prepare ${phase} --config /tmp/certs.yaml`);
  }
  const client = new X509Certificate(await w1.read(`${SSL}/apiserver-etcd-client.crt`));
  t.true(client.checkIssued(new X509Certificate(await cp.read(`${SSL}/etcd/ca.crt`))));
  t.is(await w1.sh('ls /etc/kubernetes/manifests'), '');
  await w1.sh(`cd ${SSL} && rm ca.key etcd/ca.key apiserver.* sa.* front-proxy*`);
  t.regex(await w1.sh('nodeboot status'), /No drift and no problems/);
});
