// Drives the hosts of scripts/lab from tests.
import { mkdir, readFile, writeFile } from 'node:fs/promises';
import { dirname } from 'node:path';
import { setTimeout as delay } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { execa } from 'execa';

const script = (name) => fileURLToPath(new URL(`../../scripts/lab/${name}`, import.meta.url));

// Tests get a lab of their own, so that they never remove hosts that a person is using.
export const LAB_NAME = process.env.LAB_NAME ?? 'labtest';

export const lab = (args, { env, ...options } = {}) =>
  execa(script('lab'), args, { ...options, env: { LAB_NAME, ...env } });

export const removeHosts = () => lab(['down']);

/**
 * Boots a fresh host with nodeboot installed. `images` is a glob of archives in /opt/k8s/images, and `units` adds
 * the unit files of the kubelet and kubeadm packages. `containerd` is its major version. A `stock` host has no
 * kubelet, runtime or images, and may name its release of Debian. A `far` one is in a second subnet.
 */
export async function startHost(name, octet, { version, images = '*', units = false, containerd, stock, far } = {}) {
  await lab(['down', name]);
  const env = {
    IMAGES: [images]
      .flat()
      .map((image) => `/opt/k8s/images/${image}.tar`)
      .join(' '),
    ...(containerd && { CONTAINERD: String(containerd) }),
    ...(stock && { STOCK: stock === true ? '1' : stock }),
    ...(far && { FAR: '1' }),
  };
  await lab(['up', name, String(octet)], { env: version ? { ...env, K8S: version } : env });
  await lab(['install', name]);
  if (units) await execa(script('packaged-units'), [name], { env: { LAB_NAME } });
  return { ...labHost(name, octet), ...(far && { address: `10.77.1.${octet}` }) };
}

/** A fresh host on which `kubeadm` is a link to nodeboot. */
export async function linkedHost(name, octet, options) {
  const host = await startHost(name, octet, options);
  await host.sh('ln -s nodeboot /usr/local/bin/kubeadm');
  return host;
}

/** Starts the lab's registry, has these hosts pull every image from it, and gives its address. */
export const startRegistry = async (...hosts) => (await lab(['registry', ...hosts.map(({ name }) => name)])).stdout;

/** Starts the lab's mirror and registry, and gives the mirror's URL. Naming the versions spares building the others. */
export const startMirror = async (...versions) => (await lab(['mirror', ...versions])).stdout;

/** Has the mirror serve a file of this machine at `HOST/PATH`, until the hosts are removed. */
export const publish = (path, file) => lab(['publish', path, file]);

/** Starts the lab's HTTP proxy, and gives its URL. */
export const startProxy = async () => (await lab(['proxy'])).stdout;

/** What the `registry`, the `mirror` or the `proxy` has logged. */
export const serverLog = async (name) => (await lab(['log', name])).stdout;

export function labHost(name, octet) {
  /** Runs a shell command and resolves whatever its exit code. */
  const attempt = (command, options) => lab(['run', name, 'sh', '-c', command], { reject: false, ...options });
  /** Runs a shell command that must succeed, and gives its output. */
  const sh = async (command, options) => (await attempt(command, { reject: true, ...options })).stdout;
  /** Where a file of the host is seen from outside. Absolute symbolic links do not resolve there. */
  const path = async (file) => (await lab(['root', name])).stdout + file;
  return {
    name,
    address: `10.77.0.${octet}`,
    attempt,
    sh,
    path,
    read: async (file) => readFile(await path(file), 'utf8'),
    async write(file, content, mode) {
      const target = await path(file);
      await mkdir(dirname(target), { recursive: true });
      await writeFile(target, content, { mode });
    },
    /** Runs `nodeboot ARGS -o json`; `json` is the parsed result. */
    async nodeboot(args, options) {
      const result = await attempt(`nodeboot ${args} -o json`, options);
      return Object.assign(result, { json: JSON.parse(result.stdout) });
    },
    kubectl: (args, options) => sh(`kubectl --kubeconfig /etc/kubernetes/admin.conf ${args}`, options),
    reboot: () => lab(['cut', name]),
    /** Limits what the host receives to a rate in tc's words, such as `1gbit`. */
    throttle: (rate) => lab(['throttle', name, rate]),
    /** Leaves the host no network but its own address. */
    isolate: () => lab(['isolate', name]),
    /** Gives the host another address, and gives the host as it then is. */
    readdress: (other) => lab(['readdress', name, String(other)]).then(() => labHost(name, other)),
    remove: () => lab(['down', name]),
  };
}

/** A control plane made by real kubeadm. `joinArgs` is what follows "kubeadm join" in the command that it prints. */
export async function startKubeadmControlPlane(name, octet, { version, initArgs = '' } = {}) {
  const host = await startHost(name, octet, { version, units: true });
  await host.sh('sysctl -qw net.ipv4.ip_forward=1');
  await host.sh(`kubeadm init --kubernetes-version "$(kubeadm version -o short)" ${initArgs}`);
  const command = await host.sh('kubeadm token create --print-join-command');
  return { ...host, joinArgs: command.replace(/^kubeadm join /, '').trim() };
}

/** Polls until `probe` gives something truthy, and gives that. A probe that throws has not succeeded yet. */
export async function eventually(what, probe, timeoutMs = 120_000) {
  const deadline = Date.now() + timeoutMs;
  for (let cause; ; await delay(250)) {
    try {
      const value = await probe();
      if (value) return value;
    } catch (error) {
      cause = error;
    }
    if (Date.now() > deadline) throw new Error(`Gave up waiting for ${what}${cause ? `: ${cause.message}` : ''}`);
  }
}

export const getNode = async (controlPlane, name) => JSON.parse(await controlPlane.kubectl(`get node ${name} -o json`));

/** Waits until the Node is Ready by a kubelet of the host's present boot. */
export async function untilReady(controlPlane, host, nodeName = host.name) {
  const bootId = await host.sh('cat /proc/sys/kernel/random/boot_id');
  return eventually(`${nodeName} to be Ready`, async () => {
    const node = await getNode(controlPlane, nodeName);
    const ready = node.status.conditions.some(({ type, status }) => type === 'Ready' && status === 'True');
    return ready && node.status.nodeInfo.bootID === bootId && node;
  });
}

/** Runs a shell command in a pod on a node, and gives what `kubectl logs` shows when it has succeeded. */
export async function runPod(controlPlane, nodeName, command) {
  const name = `probe-${Date.now()}`;
  const spec = {
    nodeName,
    restartPolicy: 'OnFailure',
    tolerations: [{ operator: 'Exists' }],
    containers: [{ name: 'main', image: 'lab.invalid/busybox:1', command: ['sh', '-c', command] }],
  };
  const input = JSON.stringify({ apiVersion: 'v1', kind: 'Pod', metadata: { name }, spec });
  await eventually('the default service account', () => controlPlane.kubectl('apply -f -', { input }));
  await controlPlane.kubectl(`wait pod/${name} --for=jsonpath={.status.phase}=Succeeded --timeout=150s`);
  return controlPlane.kubectl(`logs ${name}`);
}
