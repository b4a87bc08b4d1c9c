// What the lab's tests and benchmark of hardening and rotations share.
import { copyFile, readFile } from 'node:fs/promises';
import { BALANCER, argsOf, startBalancer, succeed } from './control-plane-lab.js';
import { eventually, startHost, untilReady } from './lab.js';
import { nodesOf, startDaemons } from './rollout-lab.js';

export const MARKER = 'marker-4f1c9a-not-for-other-eyes';

/** cp1, cp2, cp3 and w1 behind HAProxy, each with its daemon. */
export async function daemonCluster(initArgs = '') {
  const hosts = [
    await startHost('cp1', 10),
    await startHost('cp2', 11),
    await startHost('cp3', 12),
    await startHost('w1', 20),
  ];
  const [cp1, cp2, cp3, w1] = hosts;
  await startBalancer(cp1, cp2, cp3);
  const made = await succeed(cp1, `init --control-plane-endpoint ${BALANCER} --upload-certs ${initArgs}`);
  for (const host of [cp2, cp3]) await succeed(host, `join ${argsOf(made.controlPlaneJoinCommand)}`);
  await succeed(w1, `join ${argsOf(made.joinCommand)} --wait ready`);
  await startDaemons(...hosts);
  for (const host of hosts) await untilReady(cp1, host);
  return { cp1, cp2, cp3, w1, hosts, controlPlanes: [cp1, cp2, cp3], made };
}

export const writeMarker = (cp) => cp.kubectl(`create secret generic marker --from-literal=value=${MARKER}`);

export const keyNameOf = async (cp) =>
  /name: (\S+)/.exec(await cp.read('/etc/kubernetes/pki/nodeboot-encryption.yaml'))[1];

export async function untilHealthy(hosts) {
  for (const host of hosts) await eventually(`${host.name} to be healthy`, () => succeed(host, 'status'));
}

/** The files of etcd and of the audit log that hold a text. */
export const filesWith = async (cp, text) =>
  (
    await cp.attempt(
      `find /var/lib/etcd /var/log/kubernetes -type f | xargs zgrep -alF -e '${text}' -e '${btoa(text)}'`,
    )
  ).stdout;

/** When each Node last became Ready. */
export const readySince = async (cp) =>
  (await nodesOf(cp)).map(({ metadata, status }) => {
    const ready = status.conditions.find(({ type }) => type === 'Ready');
    return `${metadata.name} ${ready.status} ${ready.lastTransitionTime}`;
  });

/**
 * Starts a client on a worker, with a bootstrap token, which no rotation changes, and with the CA as it is now. `stop`
 * gives its wrong reads, the acknowledged writes that are lost, and the longest time between two writes.
 */
export async function startSecretClient(cp, worker) {
  const { token } = await succeed(cp, 'token create --groups system:bootstrappers:client');
  await cp.attempt(
    'kubectl --kubeconfig /etc/kubernetes/admin.conf create rolebinding client --clusterrole edit --group system:bootstrappers:client',
  );
  // A host with the executable has no Node.js.
  if ((await worker.attempt('command -v node')).exitCode !== 0)
    await copyFile(process.execPath, await worker.path('/usr/local/bin/node'));
  await worker.write('/srv/client.mjs', await readFile(new URL('secret-client.js', import.meta.url)));
  await worker.sh(`cp /etc/kubernetes/pki/ca.crt /srv/ca.crt && : >/srv/client.log &&
    systemd-run --quiet --collect --unit client -p StandardOutput=append:/srv/client.log node /srv/client.mjs https://${BALANCER} /srv/ca.crt ${token}`);
  const lines = async () => (await worker.read('/srv/client.log')).split('\n').map((line) => line.split(' '));
  const writes = async () => (await lines()).filter(([verb]) => verb === 'wrote');
  const untilWritten = (since = Date.now()) =>
    eventually('a write', async () => (await writes()).some(([, , at]) => at > since));
  await untilWritten();
  return async function stop() {
    await untilWritten();
    await worker.sh('systemctl stop client');
    const stored = new Set((await cp.kubectl('get secrets -o jsonpath={..data.name}')).split(' ').map(atob));
    const all = await writes();
    return {
      wrong: (await lines()).filter(([verb]) => verb === 'wrong').map(String),
      lost: all.map(([, name]) => name).filter((name) => !stored.has(name)),
      writes: all.length,
      gapMs: Math.max(...all.slice(1).map(([, , at], index) => at - all[index][2])),
    };
  };
}

/** The status with which each control plane answers a request that has these options of curl's. */
export const statusesFor = (controlPlanes, options) =>
  Promise.all(
    controlPlanes.map(({ address }) =>
      controlPlanes[0].sh(`curl -sk -o /dev/null -w '%{http_code}' ${options} https://${address}:6443/api`),
    ),
  );

/** Keeps the certificate of admin.conf, and gives curl's options for it. */
export async function keepAdminCertificate(cp) {
  await cp.sh(
    "sed -n 's/.*client-.*-data: //p' /etc/kubernetes/admin.conf | while read line; do echo $line | base64 -d; done >/srv/old.pem",
  );
  return '--cert /srv/old.pem';
}
