// The scenarios that restart a control plane. Each takes the number of rounds, and gives its samples to `record`.
import { setTimeout as delay } from 'node:timers/promises';
import { eventually } from '../../test/helpers/lab.js';
import { APPLY, OLD, stage, whileWriting } from '../../test/helpers/upgrade-lab.js';
import { benchHost, inTurn, timed } from './measure.js';

// A round takes minutes, and the figures are far from their targets.
const MAX_ROUNDS = 3;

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

export async function upgradeScenario(rounds, record) {
  for (let round = 0; round < Math.min(rounds, MAX_ROUNDS); round++) {
    for (const series of inTurn(['kubeadmUpgrade', 'upgrade'], round)) {
      const cp = await settledCluster(OLD, `kubeadm init --kubernetes-version ${OLD}`);
      await stage(cp);
      const command = series === 'upgrade' ? `nodeboot ${APPLY} -o json` : `/opt/next/kubeadm ${APPLY}`;
      const { start, end, timings, outage } = await withOutage(cp, () => timed(cp, command));
      record(series, end - start, timings);
      record(`${series}Outage`, outage);
      await cp.remove();
    }
  }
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

export async function restartScenario(rounds, record) {
  for (let round = 0; round < Math.min(rounds, MAX_ROUNDS); round++) {
    const cp = await settledCluster(undefined, 'nodeboot init');
    await cp.write('/srv/flag.yaml', WITH_FLAG);
    const changes = {
      flag: () => timed(cp, 'nodeboot init --config /srv/flag.yaml -o json'),
      renewal: () => timed(cp, 'nodeboot certs renew all -o json'),
      kubeletFlag: () => leaveToKubelet(cp, 'kube-apiserver.yaml', 's/event-ttl=2h/event-ttl=3h/'),
      async kubeletRenewal() {
        await cp.sh('nodeboot certs renew all --no-restart');
        await leaveToKubelet(cp, '*.yaml', 's/^  labels:$/&\\n    renewed: "1"/');
      },
    };
    for (const [series, change] of Object.entries(changes)) {
      const { outage, timings } = await withOutage(cp, change);
      record(series, outage, timings);
      // The controller manager has its lease again.
      await delay(20_000);
    }
    await cp.remove();
  }
}
