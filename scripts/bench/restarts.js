// The scenarios that restart a control plane.
import { setTimeout as delay } from 'node:timers/promises';
import { eventually } from '../../test/helpers/lab.js';
import { APPLY, OLD, stage, whileWriting } from '../../test/helpers/upgrade-lab.js';
import { benchHost, replay, timed } from './measure.js';

// A round takes minutes, and the figures are far from their targets.
const OPTIONS = { maxRounds: 2, target: 0.25 };

/** A control plane whose controllers have started, with their watches. */
async function settledCluster(version, init) {
  const cp = await benchHost('cp', 10, { images: '*', version });
  await cp.sh(init);
  await cp.kubectl('-n kube-system rollout status daemonset/kube-proxy --timeout=180s');
  await delay(10_000);
  return cp;
}

/** Runs `work`, and gives its result with the time in which the API server took no write. */
async function withOutage(cp, work) {
  const { result, gaps } = await whileWriting(cp, {}, work);
  return { ...result, outage: gaps.filter((ms) => ms > 1000).reduce((sum, ms) => sum + ms, 0) };
}

export async function upgradeScenario(race) {
  const rollbacks = { own: [] };
  const upgrade = (command, after) => async () => {
    const cp = await settledCluster(OLD, `kubeadm init --kubernetes-version ${OLD}`);
    await stage(cp);
    const run = await withOutage(cp, () => timed(cp, command));
    await after?.(cp);
    return run;
  };
  const rollBack = async (cp) => rollbacks.own.push(await timed(cp, 'nodeboot rollback --yes -o json'));
  const tools = { own: upgrade(`nodeboot ${APPLY} -o json`, rollBack), peer: upgrade(`/opt/next/kubeadm ${APPLY}`) };
  const runs = await race('`upgrade apply`', tools, { ...OPTIONS, against: 'kubeadm' });
  const outagesOf = (all) => all.map(({ outage }) => ({ ms: outage }));
  await race("The API server's outage in it", replay({ own: outagesOf(runs.own), peer: outagesOf(runs.peer) }), {
    ...OPTIONS,
    against: 'kubeadm',
  });
  await race('`rollback` of it', replay(rollbacks), { maxRounds: OPTIONS.maxRounds });
}

const WITH_FLAG = `apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
apiServer: { extraArgs: [{ name: event-ttl, value: 2h }] }`;

const MANIFESTS = '/etc/kubernetes/manifests';

/** Edits manifests as `sed -i` does, but through no file that the kubelet reads, and waits for the new API server. */
async function leaveToKubelet(cp, names, script) {
  const pid = await cp.sh('pgrep -x kube-apiserver');
  await cp.sh(`cd ${MANIFESTS}; for name in ${names}; do sed '${script}' $name >.new && mv .new $name; done`);
  await eventually('a new API server', async () => (await cp.sh('pgrep -x kube-apiserver')) !== pid);
}

export async function restartScenario(race) {
  const cp = await settledCluster(undefined, 'nodeboot init');
  const outageOf = (change) => async (round) => {
    const { outage } = await withOutage(cp, () => change(round));
    // The controller manager has its lease again.
    await delay(20_000);
    return { ms: outage };
  };
  const options = { ...OPTIONS, against: 'Editing the manifests' };
  await cp.write('/srv/flag.yaml', WITH_FLAG);
  const flags = {
    own: outageOf(() => timed(cp, 'nodeboot init --config /srv/flag.yaml')),
    peer: outageOf(() => leaveToKubelet(cp, 'kube-apiserver.yaml', 's/event-ttl=2h/event-ttl=3h/')),
  };
  await race('The outage for a new flag', flags, { ...options, maxRounds: 1 });
  const renewals = {
    own: outageOf(() => timed(cp, 'nodeboot certs renew all')),
    peer: outageOf(async (round) => {
      await cp.sh('nodeboot certs renew all --no-restart');
      await leaveToKubelet(cp, '*.yaml', `s/^  labels:$/&\\n    renewed${round}: "1"/`);
    }),
  };
  await race('The outage for `certs renew`', renewals, options);
}
