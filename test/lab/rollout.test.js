import test from 'ava';
import { succeed } from '../helpers/control-plane-lab.js';
import { eventually, removeHosts } from '../helpers/lab.js';
import {
  UPDATE_LABEL,
  maxPodsOf,
  nodesOf,
  rolloutOf,
  startCluster,
  storedKubeletConfig,
} from '../helpers/rollout-lab.js';

test.before(async (t) => Object.assign(t.context, await startCluster()));
test.after.always(removeHosts);

test('maxPods changes on every node, and a second run has nothing to do', async (t) => {
  const { cp, hosts } = t.context;
  const rollout = await rolloutOf(cp, { Kubelet: { maxPods: 150 } });
  const { stderr, json } = await cp.nodeboot(rollout);
  t.true(json.ok, stderr);
  const events = stderr
    .split('\n')
    .map((line) => JSON.parse(line))
    .filter(({ node }) => node);
  t.deepEqual(
    events.map(({ node, state }) => `${node} ${state}`),
    hosts.flatMap(({ name }) => ['preparing', 'applying', 'done'].map((state) => `${name} ${state}`)),
  );
  t.deepEqual(await maxPodsOf(cp), [150, 150, 150]);
  t.regex(await storedKubeletConfig(cp), /^maxPods: 150$/m);
  t.false((await succeed(cp, rollout)).changed);
  for (const host of hosts) t.deepEqual((await succeed(host, 'status')).problems, []);
});

test('an undo takes the setting back on every node, and the history lists both', async (t) => {
  const { cp } = t.context;
  await succeed(cp, 'rollout undo --yes');
  t.deepEqual(await maxPodsOf(cp), [110, 110, 110]);
  t.notRegex(await storedKubeletConfig(cp), /maxPods/);
  const { revisions } = await succeed(cp, 'rollout history');
  t.deepEqual(
    revisions.map(({ author, changed }) => [author.command, ...changed]),
    [['init'], ['rollout', 'maxPods'], ['rollout undo', 'maxPods']],
  );
});

test('status --cluster names a broken worker, and a healthy node writes nothing', async (t) => {
  const { cp, w1, w2 } = t.context;
  const untilHealthy = () => eventually('a healthy cluster', () => succeed(cp, 'status --cluster'));
  await untilHealthy();
  const lastWrite = async () =>
    JSON.parse(await cp.kubectl('get node w2 --show-managed-fields -o json'))
      .metadata.managedFields.filter(({ manager }) => manager === 'nodeboot')
      .map(({ time }) => time);
  const before = await lastWrite();
  await w2.sh('systemctl reload nodeboot');

  await w1.sh('systemctl stop containerd && systemctl reload nodeboot');
  const isNamed = async () => /^w1: .*containerd/.test((await cp.nodeboot('status --cluster')).json.error?.message);
  await eventually('the cause', isNamed);
  await w1.sh('systemctl start containerd');
  await untilHealthy();
  t.deepEqual([before.length > 0, await lastWrite()], [true, before]);

  await w2.sh('systemctl stop nodeboot');
  t.like(await cp.nodeboot('status --cluster'), { exitCode: 7, json: { problems: ['w2: Its daemon has stopped'] } });
  await w2.sh('systemctl start nodeboot');
  await untilHealthy();
});

test('a daemon whose executable is replaced starts anew', async (t) => {
  const { w1 } = t.context;
  const pid = () => w1.sh('systemctl show nodeboot -p MainPID --value');
  const before = await pid();
  await w1.sh('cd /usr/local/bin && cp nodeboot new && mv new nodeboot');
  await eventually('a new daemon', async () => !['0', before].includes(await pid()));
  t.regex(await w1.sh('journalctl -u nodeboot -o cat'), /has been replaced/);
});

test('a file reaches a component, which restarts again on demand', async (t) => {
  const { cp } = t.context;
  const path = '/etc/kubernetes/scheduler/config.yaml';
  const clientConnection = { kubeconfig: '/etc/kubernetes/scheduler.conf' };
  const config = { apiVersion: 'kubescheduler.config.k8s.io/v1', kind: 'KubeSchedulerConfiguration', clientConnection };
  await cp.write('/srv/scheduler.json', JSON.stringify(config));
  const scheduler = {
    extraArgs: [{ name: 'config', value: path }],
    extraVolumes: [{ name: 'config', hostPath: path, mountPath: path, readOnly: true }],
  };
  await succeed(cp, `${await rolloutOf(cp, { Cluster: { scheduler } })} --file /srv/scheduler.json:${path}`);
  const pid = await cp.sh(`pgrep -f '^kube-scheduler .*--config=${path}'`);
  await succeed(cp, 'rollout restart kube-scheduler --yes');
  t.not(await cp.sh('pgrep -x kube-scheduler'), pid);
});

test('the node that needs a reboot gets it, and no other', async (t) => {
  const { cp, w2 } = t.context;
  const bootIds = async () => (await nodesOf(cp)).map(({ status }) => status.nodeInfo.bootID);
  const before = await bootIds();
  await w2.write('/run/reboot-required', '');
  await succeed(cp, 'rollout reboot --if-required --yes');
  t.deepEqual(
    (await bootIds()).map((id, index) => id !== before[index]),
    [false, false, true],
  );
  await succeed(w2, 'status');
});

test("neither a worker's credentials nor a bootstrap token can start, steer or forge a rollout", async (t) => {
  const { cp, w1, joinCommand } = t.context;
  const config = 'kubectl config --kubeconfig /srv/token.conf';
  await w1.sh(`${config} set-cluster c --server https://${cp.address}:6443 --certificate-authority /etc/kubernetes/pki/ca.crt
    ${config} set-credentials u --token ${/--token (\S+)/.exec(joinCommand)[1]}
    ${config} set-context x --cluster c --user u && ${config} use-context x`);
  const rollout = await rolloutOf(w1, { Kubelet: { maxPods: 5 } });
  const before = await succeed(cp, 'rollout status');

  for (const kubeconfig of ['/etc/kubernetes/kubelet.conf', '/srv/token.conf']) {
    const kubectl = (args) => w1.attempt(`kubectl --kubeconfig ${kubeconfig} ${args}`);
    t.is((await kubectl('get node w1')).exitCode, 0, 'the credentials work');
    for (const args of [rollout, 'rollout abort'])
      t.like(await w1.nodeboot(`${args} --kubeconfig ${kubeconfig}`), {
        exitCode: 5,
        json: { error: { code: 'API_REFUSED' } },
      });
    for (const args of [
      `-n kube-system patch cm nodeboot-rollout -p '{"data":{"rollout.json":"{}"}}'`,
      '-n kube-system delete cm nodeboot-rollout',
      '-n kube-system get cm nodeboot-revision-1',
      `-n kube-system patch lease nodeboot-rollout -p '{"spec":{"holderIdentity":"w1"}}'`,
      `label node w1 ${UPDATE_LABEL}=${before.rollout.id}.apply`,
      `annotate node w2 --overwrite nodeboot/rollout=forged`,
    ])
      t.regex((await kubectl(args)).stderr, /forbidden/, args);
  }
  const { rollout: after, nodes } = await succeed(cp, 'rollout status');
  t.deepEqual([after, nodes], [before.rollout, before.nodes]);
});
