// What the lab tests and the benchmark of upgrades share.
import { createInterface } from 'node:readline';
import { fileURLToPath } from 'node:url';
import { execa } from 'execa';
import { parse, stringify } from 'yaml';
import { LAB_NAME, eventually, lab } from './lab.js';

export const [OLD, NEW] = ['1.33.4', '1.34.3'];
export const APPLY = `upgrade apply ${NEW} --yes`;

/** Gives a host the images of a version, and its kubeadm and kubelet in /opt/next. */
export const stage = (host, version = NEW) => lab(['stage', host.name], { env: { K8S: version } });

/** kubeadm first gives a Job 15 s. A controller manager or scheduler that an outage has restarted waits as long for its lease. */
export async function upgradeByKubeadm(cp) {
  const since = Date.now();
  await eventually('both leaders', async () => {
    const leases = await cp.kubectl('-n kube-system get lease kube-controller-manager kube-scheduler -o json');
    return JSON.parse(leases).items.every(({ spec }) => Date.parse(spec.renewTime) > since);
  });
  await cp.sh(`/opt/next/kubeadm upgrade apply v${NEW} --yes`);
}

/** As the package would, without the restart. */
export const installKubelet = (host) => host.sh('install /opt/next/kubelet /usr/bin/kubelet');

/** What the API server, the cluster's settings, the three components and kube-proxy each say that their version is. */
export async function versionsOf(cp) {
  const { gitVersion } = JSON.parse(await cp.kubectl('get --raw /version'));
  const proxy = await cp.kubectl('-n kube-system get ds kube-proxy -o jsonpath={..image}');
  const programs = await cp.sh('for pid in $(pgrep "^kube-(api|con|sch)"); do /proc/$pid/exe --version; done');
  const all = [gitVersion, (await readSettings(cp)).kubernetesVersion, ...programs.split('\n'), proxy];
  return all.map((text) => text.replace(/.*v(?=1\.)/, ''));
}

export const allAt = (version) => Array(6).fill(version);

/** The same once all components run: one that has lost its lease in an outage is restarted. */
export const settledVersionsOf = (cp) =>
  eventually('all components', async () => [await versionsOf(cp)].find((all) => all.length === 6));

const readSettings = async (cp) =>
  parse(await cp.kubectl('-n kube-system get cm kubeadm-config -o jsonpath={.data.ClusterConfiguration}'));

/** Replaces these fields of the ClusterConfiguration. */
export async function editSettings(cp, fields) {
  await cp.write(
    '/srv/patch.json',
    JSON.stringify({ data: { ClusterConfiguration: stringify({ ...(await readSettings(cp)), ...fields }) } }),
  );
  await cp.kubectl('-n kube-system patch cm kubeadm-config --patch-file /srv/patch.json');
}

/** Starts a pod and stores a Secret. Gives a check that the pod has run all along, and that the Secret is there. */
export async function startWorkload(cp, nodeName = cp.name) {
  const overrides = JSON.stringify({ spec: { nodeName, tolerations: [{ operator: 'Exists' }] } });
  await eventually('a pod', () =>
    cp.kubectl(`run stays --image lab.invalid/busybox:1 --overrides '${overrides}' --command sleep 9999`),
  );
  await cp.kubectl('wait pod/stays --for condition=Ready --timeout 120s');
  await cp.kubectl('create secret generic kept --from-literal a=b');
  const read = () => cp.kubectl("get pod/stays secret/kept -o jsonpath='{..containerID} {..state.running} {..data}'");
  const before = await read();
  return async (t) => {
    t.is(await read(), before);
    // A kubelet that has just started has yet to learn of its pods.
    t.is(await eventually('an exec', () => cp.kubectl('exec stays -- echo alive'), 20_000), 'alive');
  };
}

const WRITER = fileURLToPath(new URL('writer.js', import.meta.url));

/**
 * Has a client write to `server` while `work` runs, and until a write after it has succeeded.
 * Gives the names that were acknowledged, the milliseconds between them, and the failures.
 */
export async function whileWriting(
  cp,
  { server = `${cp.address}:6443`, keepAlive = false, timeoutMs = 1000, everyMs = 100 },
  work,
) {
  const { clusters, users } = parse(await cp.read('/etc/kubernetes/admin.conf'));
  const [ca, cert, key] = [
    clusters[0].cluster['certificate-authority-data'],
    ...['certificate', 'key'].map((part) => users[0].user[`client-${part}-data`]),
  ].map(atob);
  const input = JSON.stringify({
    server: `https://${server}`,
    tls: { ca, cert, key },
    prefix: `w${Date.now()}${keepAlive}`,
    keepAlive,
    timeoutMs,
    everyMs,
  });
  const writer = execa('ip', ['netns', 'exec', `${LAB_NAME}-hub`, process.execPath, WRITER], {
    input,
    reject: false,
    buffer: false,
  });
  const [writes, failures] = [[], []];
  createInterface(writer.stdout).on('line', (line) => {
    const write = JSON.parse(line);
    if (write.error) failures.push(`${new Date(write.at).toISOString()} ${write.error}`);
    else writes.push(write);
  });
  const nextWrite = (since = Date.now()) => eventually('a write', () => writes.at(-1)?.at > since, 180_000);
  try {
    await nextWrite();
    const result = await work();
    await nextWrite();
    return {
      result,
      failures,
      names: writes.map(({ name }) => name),
      gaps: writes.slice(1).map(({ at }, index) => at - writes[index].at),
    };
  } finally {
    writer.kill();
  }
}
