// Three control planes and a worker are patched from a machine outside the cluster, while a client writes and a budget holds.
import { setTimeout as delay } from 'node:timers/promises';
import test from 'ava';
import { execa } from 'execa';
import { argList, configText } from '../helpers/config-text.js';
import { BALANCER, argsOf, startBalancer, succeed } from '../helpers/control-plane-lab.js';
import { create } from '../helpers/hollow-workloads.js';
import { eventually, lab, removeHosts, startHost, startMirror, startRegistry } from '../helpers/lab.js';
import { nodesOf, rolloutOf, startDaemons } from '../helpers/rollout-lab.js';
import { NEW, OLD, whileWriting } from '../helpers/upgrade-lab.js';

const AUDIT = '/etc/kubernetes/audit';
const POLICY = {
  apiVersion: 'audit.k8s.io/v1',
  kind: 'Policy',
  rules: [{ level: 'Metadata', verbs: ['create'], resources: [{ resources: ['configmaps'] }] }],
};
const KUBECONFIG = '--kubeconfig /etc/kubernetes/admin.conf';
// No other process on this machine has this command line.
const SLEEP = `sleep ${Date.now() % 1e8}`;
let admin, hosts, controlPlanes;

test.before(async () => {
  const install = `--install --mirror ${await startMirror()} --containerd-version 2.1.9`;
  const names = ['cp1', 'cp2', 'cp3', 'w1'];
  hosts = await Promise.all(names.map((name, index) => startHost(name, 10 + index, { stock: true })));
  controlPlanes = hosts.slice(0, 3);
  await startRegistry(...hosts);
  await startBalancer(...controlPlanes);
  await hosts[0].write(
    '/srv/a.yaml',
    configText({ Cluster: { kubernetesVersion: OLD, controlPlaneEndpoint: BALANCER } }),
  );
  const made = await succeed(hosts[0], `init --config /srv/a.yaml ${install} --upload-certs`);
  for (const host of hosts.slice(1)) {
    const command = controlPlanes.includes(host) ? made.controlPlaneJoinCommand : made.joinCommand;
    await succeed(host, `join ${argsOf(command)} ${install} --wait ready`);
  }
  await startDaemons(...hosts);
  admin = await startHost('admin', 30, { images: 'pause' });
  await admin.write('/etc/kubernetes/admin.conf', await hosts[0].read('/etc/kubernetes/admin.conf'), 0o600);
  await startWorkload();
  await untilHealthy();
});
test.after.always(removeHosts);

/** Two pods that may run anywhere, of which one must always be available. */
async function startWorkload() {
  const containers = [
    { name: 'main', image: 'lab.invalid/busybox:1', command: ['sh', '-c', `trap exit TERM; ${SLEEP} & wait`] },
  ];
  const tolerations = [{ key: 'node-role.kubernetes.io/control-plane', operator: 'Exists' }];
  const [metadata, labels] = [{ name: 'web' }, { app: 'web' }];
  const selector = { matchLabels: labels };
  const template = { metadata: { labels }, spec: { containers, tolerations } };
  await create(admin, {
    apiVersion: 'apps/v1',
    kind: 'Deployment',
    metadata,
    spec: { replicas: 2, selector, template },
  });
  await create(admin, {
    apiVersion: 'policy/v1',
    kind: 'PodDisruptionBudget',
    metadata,
    spec: { minAvailable: 1, selector },
  });
  await admin.kubectl('rollout status deploy/web --timeout 180s');
}

const untilHealthy = () =>
  eventually('a healthy cluster', () => succeed(admin, `status --cluster ${KUBECONFIG}`), 180_000);

/** Gives the fewest of the workload's processes that ran at one time. The cluster may know of an end only later. */
async function fewestPodsDuring(work) {
  let [fewest, isOver] = [Infinity, false];
  const running = work().finally(() => (isOver = true));
  running.catch(() => {});
  for (; !isOver; await delay(1000))
    fewest = Math.min(fewest, Number((await execa('pgrep', ['-fc', `^${SLEEP}`], { reject: false })).stdout));
  await running;
  return fewest;
}

/** Runs a rollout that every write and one pod must outlast. One client keeps its connection, and one never does. */
async function rollOut(t, args) {
  const began = Date.now();
  const client = (keepAlive, work) =>
    whileWriting(admin, { server: BALANCER, keepAlive, timeoutMs: 30_000, everyMs: 250 }, work);
  const outer = await client(true, () =>
    client(false, () => fewestPodsDuring(() => succeed(admin, `${args} ${KUBECONFIG}`))),
  );
  t.log(`${Math.round((Date.now() - began) / 1000)} s, with at least ${outer.result.result} of 2 pods`);
  for (const { names, failures, gaps } of [outer, outer.result])
    t.log(
      `${failures.length} of ${names.length + failures.length} writes failed; the longest gap was ${Math.max(...gaps)} ms`,
      ...failures,
    );
  await untilHealthy();
  t.deepEqual([outer.failures, outer.result.failures], [[], []]);
  t.true(outer.result.result >= 1);
}

const ofNodes = async (field) => (await nodesOf(admin)).map(({ status }) => status.nodeInfo[field]);

test.serial('an audit policy', async (t) => {
  await admin.write('/srv/policy.json', JSON.stringify(POLICY));
  const apiServer = {
    extraArgs: argList({ 'audit-policy-file': `${AUDIT}/policy.json`, 'audit-log-path': '-' }),
    extraVolumes: [{ name: 'audit', hostPath: AUDIT, mountPath: AUDIT, readOnly: true }],
  };
  await rollOut(
    t,
    `${await rolloutOf(admin, { Cluster: { apiServer } })} --file /srv/policy.json:${AUDIT}/policy.json`,
  );
  for (const host of controlPlanes) await host.sh('grep -rq audit.k8s.io/v1 /var/log/pods/*kube-apiserver*');
  t.regex(
    (await hosts[3].attempt('kubectl --kubeconfig /etc/kubernetes/kubelet.conf get secrets -A')).stderr,
    /forbidden/i,
  );
});

test.serial('a new containerd', async (t) => {
  await rollOut(t, 'rollout --containerd-version 2.3.4 --yes');
  // The lab has one build of containerd 2 under both names.
  for (const host of hosts) {
    const running = await host.sh('for pid in $(pgrep -x containerd); do readlink /proc/$pid/exe; done');
    t.regex(running, /^\/opt\/nodeboot\/containerd\/2\.3\.4\/\S+$/);
  }
});

test.serial('a reboot', async (t) => {
  const before = await ofNodes('bootID');
  await rollOut(t, 'rollout reboot --yes');
  t.is(new Set([...before, ...(await ofNodes('bootID'))]).size, 8);
});

test.serial('an upgrade', async (t) => {
  await rollOut(t, `rollout ${NEW} --yes`);
  t.deepEqual(await ofNodes('kubeletVersion'), Array(4).fill(`v${NEW}`));
  t.log(await admin.sh(`nodeboot status --cluster ${KUBECONFIG}`));
});

test.serial('a control plane that runs the command reboots last, and another sees to that', async (t) => {
  await hosts[1].write('/run/reboot-required', '');
  const before = await ofNodes('bootID');
  t.like((await hosts[1].nodeboot('rollout reboot --if-required --yes')).json, {
    error: { code: 'ROLLOUT_HANDED_OVER' },
  });
  const phase = async () => (await succeed(admin, `rollout status ${KUBECONFIG}`)).rollout.phase;
  await eventually('the end', async () => (await phase()) === 'done', 300_000);
  t.deepEqual(
    (await ofNodes('bootID')).map((id, index) => id !== before[index]),
    [false, true, false, false],
  );
  await untilHealthy();
});

test.serial('a control plane that does not return stops the rollout', async (t) => {
  await lab(['stay-off', 'cp1']);
  const before = await ofNodes('bootID');
  const { exitCode, json } = await admin.nodeboot(`rollout reboot --yes --timeout 1m ${KUBECONFIG}`);
  t.like(
    { exitCode, ...json },
    { exitCode: 4, error: { code: 'NODE_SILENT' }, rollout: { failure: { nodeName: 'cp1' } } },
  );
  t.deepEqual(await ofNodes('bootID'), before);
  const { nodes } = (await admin.nodeboot(`status --cluster ${KUBECONFIG}`)).json;
  t.like(nodes[0], { name: 'cp1', health: 'silent', cordoned: true });
});
