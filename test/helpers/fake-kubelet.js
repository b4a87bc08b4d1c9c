// What the kubelet of a fake machine does while its process lives.
import { flagValue, parseFlags, splitList } from '../../src/kubelet/flag.ts';
import { splitPair } from '../../src/kubelet/labels.ts';
import { splitTaint } from '../../src/kubelet/taints.ts';
import { loadKubeconfig } from '../../src/pki/kubeconfig.ts';
import { formatTime } from '../../src/support/duration.ts';
import { CSRS_PATH, SERVING_SIGNER } from '../../src/kube/objects.ts';
import { generateKey } from '../../src/pki/keys.ts';
import { createCsr } from '../../src/pki/x509.ts';

const SOCKETS = '  sl  local_address rem_address   st\n';
const HEALTH_PORT = '   0: 0100007F:2808 00000000:0000 0A 00000000:00000000\n';
const LEASE_MS = 10_000;
const SYNC_MS = 60_000;

/** Gives one round of its work. `reach` gives the objects of the cluster that accepts some credentials, or throws. */
export function fakeKubelet(machine, reach) {
  let life;
  const syncs = new Map();
  machine.write({ '/proc/net/tcp': SOCKETS });

  // As the real one, it reads its flags and its kubeconfig only as it starts.
  async function begin(pid) {
    const flags = parseFlags(machine.kubeletProcess().args.map((text) => ({ text })));
    const path = flagValue(flags, 'kubeconfig');
    const text = path && (await machine.disk.read(path));
    await machine.disk.makeFolder('/var/lib/kubelet', 0o700);
    if (!(await machine.disk.stat('/var/lib/kubelet/cpu_manager_state')))
      await machine.disk.write('/var/lib/kubelet/cpu_manager_state', '{"policyName":"none"}', 0o600);
    return {
      pid,
      hasReached: false,
      name: flagValue(flags, 'hostname-override') ?? machine.hostname,
      items: (flag) => splitList(flagValue(flags, flag) ?? ''),
      access: text && (await loadKubeconfig(text, path, machine.disk).catch(() => undefined)),
    };
  }

  function register(store, { name, items }) {
    const path = `/api/v1/nodes/${name}`;
    const node = store.get(path) ?? {
      metadata: { name, labels: Object.fromEntries(items('node-labels').map(splitPair)) },
      spec: { taints: items('register-with-taints').map(splitTaint) },
    };
    const ready = { type: 'Ready', status: machine.nodeBecomesReady ? 'True' : 'False' };
    const ofOthers = node.status?.conditions?.filter(({ type }) => type.startsWith('Nodeboot')) ?? [];
    const status = {
      capacity: { cpu: '4', memory: '8Gi' },
      conditions: [{ ...ready, lastHeartbeatTime: formatTime(Date.now()) }, ...ofOthers],
      addresses: machine.addresses.map(({ address }) => ({ type: 'InternalIP', address })),
      daemonEndpoints: { kubeletEndpoint: { Port: 10_250 } },
      nodeInfo: { machineID: machine.root, bootID: machine.bootId, kubeletVersion: `v${machine.kubeletVersion}` },
    };
    store.put(path, { apiVersion: 'v1', kind: 'Node', ...node, status });
  }

  function report(store) {
    if (!life.renewedAt) register(store, life);
    if (!(Date.now() - life.renewedAt < LEASE_MS)) {
      life.renewedAt = Date.now();
      const lease = { metadata: { name: life.name }, spec: { renewTime: new Date().toISOString() } };
      store.put(`/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases/${life.name}`, lease);
    }
    for (const { id, name, namespace, pod } of machine.pods.sandboxes.values()) {
      // A job has no mirror pod.
      if (!pod.metadata) continue;
      const path = `/api/v1/namespaces/${namespace}/pods/${name}`;
      const annotations = { ...pod.metadata.annotations, 'kubernetes.io/config.mirror': id };
      const mirror = {
        ...pod,
        metadata: { ...pod.metadata, name, uid: id, annotations },
        spec: { ...pod.spec, nodeName: life.name },
      };
      const shown = store.get(path)?.metadata.uid;
      if (shown === id) continue;
      // etcd comes up while no API server does, so the real one replaces its mirror pod only at a later sync.
      if (!syncs.has(id)) syncs.set(id, Date.now() + (shown && name.startsWith('etcd-') ? SYNC_MS : 0));
      if (!shown || Date.now() >= syncs.get(id)) store.put(path, mirror);
    }
  }

  return async function round() {
    machine.pods.runContainers();
    const { pid } = machine.kubelet;
    const isNew = pid !== life?.pid;
    if (isNew) {
      life = pid && (await begin(pid));
      machine.write({ '/proc/net/tcp': SOCKETS + (life ? HEALTH_PORT : '') });
    }
    if (!life) return;
    await machine.pods.sync(life.name, isNew, !life.access || life.hasReached);
    const store = life.access && (await reach(life.access).catch(() => undefined));
    life.hasReached ||= !!store;
    if (store && !machine.kubeletIsMute) report(store);
    if (store && machine.requestsServing) await getServingCertificate(machine, store, life);
  };
}

const SERVING = '/var/lib/kubelet/pki/kubelet-server-current.pem';

/** With serverTLSBootstrap. Only a test that runs an approver sets `machine.requestsServing`. */
async function getServingCertificate({ disk, addresses }, store, life) {
  if (!/^serverTLSBootstrap: true/m.test(await disk.read('/var/lib/kubelet/config.yaml')) || (await disk.stat(SERVING)))
    return;
  const name = `serving-${life.name}-${life.pid}`;
  const request = store.get(`${CSRS_PATH}/${name}`);
  if (request)
    return request.status?.certificate && disk.write(SERVING, atob(request.status.certificate) + life.key, 0o600);
  life.key = await generateKey('ECDSA-P256');
  const subject = { commonName: `system:node:${life.name}`, organizations: ['system:nodes'] };
  const pem = await createCsr({ ...subject, altNames: addresses.map(({ address }) => address) }, life.key);
  const spec = {
    request: btoa(pem),
    signerName: SERVING_SIGNER,
    username: subject.commonName,
    groups: subject.organizations,
    usages: ['server auth'],
  };
  store.put(`${CSRS_PATH}/${name}`, { metadata: { name, creationTimestamp: formatTime(Date.now()) }, spec });
}
