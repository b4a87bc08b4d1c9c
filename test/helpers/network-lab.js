// What the lab's tests and benchmarks of the pod network share.
import { eventually, startHost } from './lab.js';

/** Takes away the CNI config that the lab gives each host. */
export async function withoutNetwork(host) {
  await host.sh('rm -f /etc/cni/net.d/10-lab.conflist && { systemctl try-restart containerd || true; }');
  return host;
}

export const startBareNode = async (...args) => withoutNetwork(await startHost(...args));

const pod = (name, node, command) => ({
  apiVersion: 'v1',
  kind: 'Pod',
  metadata: { name, labels: { app: name } },
  spec: {
    nodeSelector: { 'kubernetes.io/hostname': node },
    serviceAccountName: 'probe',
    restartPolicy: 'OnFailure',
    terminationGracePeriodSeconds: 0,
    tolerations: [{ key: 'node-role.kubernetes.io/control-plane', operator: 'Exists' }],
    containers: [{ name: 'main', image: 'lab.invalid/busybox:1', command: ['sh', '-c', command] }],
  },
});

export const manifestOf = (...items) =>
  JSON.stringify({
    apiVersion: 'v1',
    kind: 'List',
    items: [{ apiVersion: 'v1', kind: 'ServiceAccount', metadata: { name: 'probe' } }, ...items],
  });

// /cgi-bin/peer gives the client's address as the server sees it, and /big takes many packets.
const SERVE = `busybox mkdir -p /www/cgi-bin && cd /www && echo hello >index.html && busybox head -c 300000 /dev/zero >big &&
printf '#!/bin/sh\\necho\\necho $REMOTE_ADDR\\n' >cgi-bin/peer && busybox chmod +x cgi-bin/peer && exec httpd -f -p 8080`;

/** The Service `web`, with its one pod on a node. */
export const webObjects = (node) => [
  pod('web', node, SERVE),
  {
    apiVersion: 'v1',
    kind: 'Service',
    metadata: { name: 'web' },
    spec: { ipFamilyPolicy: 'PreferDualStack', selector: { app: 'web' }, ports: [{ port: 80, targetPort: 8080 }] },
  },
];

/** A pod that ends once it has read from that Service by its name. */
export const readerPod = (name, node) =>
  pod(name, node, 'until busybox timeout 1 wget -qO- http://web.default.svc.cluster.local./; do sleep 0.1; done');

const apply = (cp, ...items) => cp.kubectl('apply -f -', { input: manifestOf(...items) });

export const serveOn = (cp, node) => apply(cp, ...webObjects(node));

/** What a new pod on a node reads from the Service. */
export async function readOn(cp, node, timeoutMs = 180_000) {
  const name = `reader-${Date.now()}`;
  await apply(cp, readerPod(name, node));
  const read = async () => /^hello$/m.exec(await cp.kubectl(`logs ${name}`))?.[0];
  return eventually(`a pod on ${node} to read from the Service`, read, timeoutMs);
}

/** Starts a pod that stays, and gives a function that runs a shell command in it. It needs no API server after that. */
export async function shellOn(cp, host) {
  const name = `shell-${host.name}`;
  await apply(cp, pod(name, host.name, 'exec sleep 100000'));
  await cp.kubectl(`wait pod/${name} --for=condition=Ready --timeout=120s`);
  const id = await cp.kubectl(`get pod ${name} -o jsonpath={.status.containerStatuses[0].containerID}`);
  const exec = `ctr -n k8s.io task exec --exec-id $$ ${id.replace('containerd://', '')} sh`;
  return (command) => host.sh(`${exec} -c '${command}'`);
}
