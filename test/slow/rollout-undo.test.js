// Three control planes and a worker go up a version and back, while their Secrets are read and certificates come due.
import { setTimeout as delay } from 'node:timers/promises';
import test from 'ava';
import { configText } from '../helpers/config-text.js';
import { BALANCER, argsOf, etcdMembers, startBalancer, succeed } from '../helpers/control-plane-lab.js';
import { ENCRYPTING, ENCRYPTION_FILE, encryptionConfig } from '../helpers/fake-secrets.js';
import { create } from '../helpers/hollow-workloads.js';
import { eventually, removeHosts, startHost, startMirror, startRegistry } from '../helpers/lab.js';
import { UPDATE_LABEL, nodesOf, startDaemons, watching } from '../helpers/rollout-lab.js';
import { NEW, OLD, allAt, settledVersionsOf } from '../helpers/upgrade-lab.js';

const PKI = '/etc/kubernetes/pki';

test.after.always(removeHosts);

async function startCluster() {
  const install = `--install --mirror ${await startMirror()}`;
  const names = ['cp1', 'cp2', 'cp3', 'w1'];
  const hosts = await Promise.all(names.map((name, index) => startHost(name, 10 + index, { stock: true })));
  const controlPlanes = hosts.slice(0, 3);
  await startRegistry(...hosts);
  await startBalancer(...controlPlanes);
  const Cluster = { kubernetesVersion: OLD, controlPlaneEndpoint: BALANCER, apiServer: ENCRYPTING };
  for (const host of controlPlanes) {
    await host.write(ENCRYPTION_FILE, encryptionConfig('first'), 0o600);
    await host.write('/etc/nodeboot/config.yaml', configText({ Cluster }));
  }
  const made = await succeed(hosts[0], `init ${install} --upload-certs`);
  for (const host of hosts.slice(1)) {
    const command = controlPlanes.includes(host) ? made.controlPlaneJoinCommand : made.joinCommand;
    await succeed(host, `join ${argsOf(command)} ${install} --wait ready`);
  }
  await startDaemons(...hosts);
  return hosts;
}

/** Signs etcd's certificate anew, with three quarters of its life gone, and has the daemon look. */
const comeDue = (host) =>
  host.sh(`cd ${PKI}/etcd && at() { date -ud "$1" +%Y%m%d%H%M%SZ; } &&
    openssl x509 -in server.crt -CA ca.crt -CAkey ca.key -not_before $(at '-30 days') -not_after $(at '+10 days') -out due &&
    touch -r server.crt due && mv due server.crt && systemctl reload nodeboot`);

/**
 * While `work` runs, asks every API server for the Secret, which takes etcd's quorum and the key, and looks which
 * members listen. Gives each round's answers and the members that were down.
 */
async function observing(host, controlPlanes, work) {
  const tls = `--cacert ${PKI}/ca.crt --cert /root/admin.pem`;
  await host.sh(
    "grep 'client-.*-data' /etc/kubernetes/admin.conf | while read _ pem; do echo $pem | base64 -d; done >/root/admin.pem",
  );
  const each = (command) => controlPlanes.map(({ address }) => `(${command.replaceAll('HOST', address)}) &`).join(' ');
  const round = `${each('curl -sm 2 https://HOST:2379; [ $? = 7 ] && echo down HOST')}
    ${each(`curl -sm 20 ${tls} -w ' %{http_code}' https://HOST:6443/api/v1/namespaces/default/secrets/kept | tr -d '\\n '; echo`)} wait`;
  const rounds = [];
  let isOver = false;
  const running = work().finally(() => (isOver = true));
  running.catch(() => {});
  for (; !isOver; await delay(500)) {
    const text = await host.sh(round);
    const count = (pattern) => text.match(pattern)?.length ?? 0;
    rounds.push({ read: count(/"a":"Yg=="/g), undecrypted: count(/transform|decrypt/g), down: count(/^down /gm) });
  }
  return { result: await running, rounds };
}

test('a version is rolled out and undone, and etcd keeps its quorum through a renewal', async (t) => {
  const hosts = await startCluster();
  const [cp1, cp2, cp3, w1] = hosts;
  await cp1.kubectl('create secret generic kept --from-literal a=b');
  t.regex(await cp1.sh('grep -rahom1 k8s:enc:aescbc:v1:first /var/lib/etcd/member | head -1'), /first/);
  const containers = [
    { name: 'main', image: 'lab.invalid/busybox:1', command: ['sh', '-c', 'trap exit TERM; sleep 9999 & wait'] },
  ];
  const [labels, tolerations] = [
    { app: 'web' },
    [{ key: 'node-role.kubernetes.io/control-plane', operator: 'Exists' }],
  ];
  const spec = {
    replicas: 2,
    selector: { matchLabels: labels },
    template: { metadata: { labels }, spec: { containers, tolerations } },
  };
  await create(cp1, { apiVersion: 'apps/v1', kind: 'Deployment', metadata: { name: 'web' }, spec });

  const expectAt = async (version) => {
    for (const host of [cp1, cp2, cp3]) t.deepEqual(await settledVersionsOf(host), allAt(version));
    for (const { spec, status } of await nodesOf(cp1))
      t.deepEqual([status.nodeInfo.kubeletVersion, spec.unschedulable], [`v${version}`, undefined]);
    for (const host of hosts) await eventually(`${host.name} to be healthy`, () => succeed(host, 'status'));
  };
  const expectSafe = (name, rounds, began) => {
    const most = (field) => Math.max(...rounds.map((round) => round[field]));
    const least = Math.min(...rounds.map(({ read }) => read));
    t.log(
      `${name}: ${Math.round((Date.now() - began) / 1000)} s, ${rounds.length} rounds, at least ${least} API servers gave the Secret, at most ${most('down')} member down`,
    );
    t.like(
      { isRead: least > 0, undecrypted: most('undecrypted'), down: most('down') },
      { isRead: true, undecrypted: 0, down: 1 },
    );
  };

  // The lab's etcd is below the minimum for 3.6 whatever its tag. Its new certificates restart it all the same.
  let began = Date.now();
  const up = await observing(cp1, [cp1, cp2, cp3], async () => {
    const isApplying = async () => (await nodesOf(cp2))[0].metadata.labels[UPDATE_LABEL]?.endsWith('apply');
    const renewal = eventually("cp1's update", isApplying, 600_000).then(() => comeDue(cp3));
    return (await Promise.all([succeed(cp1, `rollout ${NEW} --yes`), renewal]))[0];
  });
  expectSafe('rollout', up.rounds, began);
  t.regex(await cp3.sh('journalctl -u nodeboot -o cat'), /Renewed: .*etcd-server|renewal is put off/);
  await cp3.sh(`openssl x509 -in ${PKI}/etcd/server.crt -checkend ${300 * 86_400}`);
  await expectAt(NEW);
  const [file] = /\/var\/lib\/nodeboot\/backups\/\S+/.exec(up.result.nodes[0].detail);
  t.like(await succeed(cp1, `backup verify ${file}`), { kubernetesVersion: `v${OLD}`, sound: true });
  t.deepEqual(
    (await succeed(cp1, 'init')).changes.filter(({ target }) => !target.startsWith('Secret')),
    [],
  );

  began = Date.now();
  const { result: down, events } = await watching(cp3, 'nodes', ['.metadata.name', '.spec.unschedulable'], () =>
    observing(cp1, [cp1, cp2, cp3], () => succeed(cp2, 'rollout undo --yes')),
  );
  expectSafe('rollout undo', down.rounds, began);
  t.is(events.find(([, isCordoned]) => isCordoned)[0], w1.name);
  await expectAt(OLD);
  await cp1.kubectl('rollout status deploy/web --timeout 120s');
  t.deepEqual(await etcdMembers(cp1), ['cp1', 'cp2', 'cp3']);
  t.deepEqual(
    (await succeed(cp3, 'rollout history')).revisions.map(
      ({ author, kubernetesVersion }) => `${author.command} ${kubernetesVersion}`,
    ),
    [`init v${OLD}`, `rollout v${NEW}`, `rollout undo v${OLD}`],
  );
  t.false((await succeed(cp1, 'rollout undo --yes')).changed);
});
