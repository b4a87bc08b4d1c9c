// A container runtime, and the part of a kubelet that runs the pods of /etc/kubernetes/manifests in it.
import { CriError } from '../../src/index.ts';
import { parseJson } from '../../src/support/data.ts';
import { parseYamlFields } from '../../src/support/yaml.ts';
import { pass, stamp } from './fake-clock.js';

const MANIFESTS = '/etc/kubernetes/manifests';
const FILE_FLAG = /^--([\w-]*(file|kubeconfig|client-key|client-certificate|provider-config))=(\/.*)/;
const WARM_UP_MS = 300;
// As measured on the real ones: an API server that has watches uses up its grace period, the kubelet lets go of a pod
// a second after it has stopped, and a pod whose name is still taken is tried again after a back-off.
const [GRACE_MS, RELEASE_MS, RETRY_MS] = [30_000, 1000, 10_000];

/** How the real controller manager ends on a SIGTERM, for which it has no handler. */
export const UNHANDLED = { code: 2, line: 'I0101 00:00:00.000000       1 serving.go:386] Generated self-signed cert' };

let lastId = 0;
const parsed = new Map();
// As for the kubelet, a file that begins with a brace is JSON or nothing.
const parse = (text) =>
  parsed.get(text) ?? parsed.set(text, (/^\s*\{/.test(text) ? parseJson : parseYamlFields)(text)).get(text);

/** `onStart` is the program in a container, and `onJob` that of a job: each gives the line that it fails with, if it does. */
export function fakeStaticPods(machine, onStart, onJob) {
  const { disk } = machine;
  const sandboxes = new Map();
  const waiting = new Map();
  const seen = new Map();
  let kubeletMinor;
  const containers = () => [...sandboxes.values()].flatMap((sandbox) => sandbox.containers);
  const running = (name) => containers().find((item) => item.name === name && item.state === 'running');

  function exit(container, exitCode, line) {
    if (container?.state !== 'running') return;
    Object.assign(container, { state: 'exited', exitCode, finishedAt: stamp() });
    if (line) machine.write({ [container.logPath]: `${new Date().toISOString()} stderr F ${line}\n` });
  }

  function remove(sandbox) {
    for (const container of sandbox.containers) exit(container, 137);
    sandboxes.delete(sandbox.name);
  }

  function terminate(container, graceMs) {
    if (container?.name === 'kube-controller-manager') return exit(container, UNHANDLED.code, UNHANDLED.line);
    if (container?.name !== 'kube-apiserver' || container.failsEarly) return exit(container, 0);
    container.killedAt = Math.min(container.killedAt ?? Infinity, Date.now() + graceMs);
  }

  function end(sandbox) {
    sandbox.isEnding = true;
    for (const container of sandbox.containers) terminate(container, GRACE_MS);
    if (!sandbox.containers.some(({ state }) => state === 'running')) sandbox.stoppedAt ??= Date.now();
    if (Date.now() >= sandbox.stoppedAt + RELEASE_MS) remove(sandbox);
  }

  /** Whether a new pod may have its name now. */
  function isAdmitted(name, pod) {
    const known = waiting.get(name);
    if (known?.pod === pod && Date.now() < known.retryAt) return false;
    waiting.delete(name);
    if (sandboxes.has(name)) waiting.set(name, { pod, retryAt: Date.now() + RETRY_MS });
    return !waiting.has(name);
  }

  /** Containers outlive their kubelet, so this part runs without one too. */
  function runContainers() {
    for (const container of containers()) {
      if (container.failsAt <= Date.now()) exit(container, container.code, container.error);
      if (container.killedAt <= Date.now()) exit(container, 137);
    }
  }

  /** A kubelet that `isNew` kills at once what it has no manifest for, which after a change of its minor version is all.
   * Later it `dropsPods` only once it has reached an API server. */
  async function sync(nodeName, isNew, dropsPods = true) {
    if (isNew) {
      waiting.clear();
      const minor = machine.kubeletVersion.split('.')[1];
      if (minor !== kubeletMinor) sandboxes.forEach(remove);
      kubeletMinor = minor;
    }
    const wanted = new Map();
    for (const file of (await disk.list(MANIFESTS)).filter((name) => !name.startsWith('.'))) {
      const pod = parse((await disk.read(`${MANIFESTS}/${file}`).catch(() => '')) ?? '');
      if (pod?.spec?.containers) wanted.set(`${pod.metadata.name}-${nodeName}`, pod);
    }
    if (!isNew && !dropsPods) for (const [name, { pod }] of seen) wanted.set(name, pod);
    for (const sandbox of sandboxes.values()) {
      if (sandbox.isEnding || JSON.stringify(sandbox.pod) !== JSON.stringify(wanted.get(sandbox.name)))
        (isNew ? remove : end)(sandbox);
    }
    for (const known of [waiting, seen]) for (const name of known.keys()) if (!wanted.has(name)) known.delete(name);
    for (const [name, pod] of wanted) {
      if (isNew || seen.get(name)?.pod !== pod) seen.set(name, { pod, seenAt: stamp() });
      if ((!sandboxes.has(name) || sandboxes.get(name).isEnding) && !isAdmitted(name, pod)) continue;
      const { namespace = 'default' } = pod.metadata;
      const fresh = { id: `s${++lastId}`, name, namespace, pod, containers: [], starts: 0, since: Date.now() };
      const sandbox = sandboxes.get(name) ?? sandboxes.set(name, { ...fresh, ...seen.get(name) }).get(name);
      if (isDue(sandbox) && (await mountVolumes(sandbox))) await start(sandbox);
    }
  }

  // The first restart comes at once, and later ones back off.
  function isDue({ pod, containers: own, starts, since }) {
    const last = own.at(-1);
    if (last?.state === 'running') return false;
    const backOff = starts < 2 ? 0 : Math.min(10_000 * 2 ** (starts - 2), 300_000);
    const [{ name, command = [] }] = pod.spec.containers;
    return Date.now() >= (last?.finishedAt ?? since) + backOff + (machine.podDelay(name, command) || 0);
  }

  async function mountVolumes({ name, pod }) {
    for (const { name: volume, hostPath: { path, type = '' } = {} } of pod.spec.volumes ?? []) {
      if (!path || (await disk.stat(path))) continue;
      const make = { '': disk.makeFolder, DirectoryOrCreate: disk.makeFolder }[type];
      if (make) await make(path, 0o755);
      else if (type === 'FileOrCreate') await disk.write(path, '', 0o644);
      else {
        const line = `E0101 00:00:00.000000 1 pod_workers.go:1] "Error syncing pod" err="MountVolume.SetUp failed for volume ${volume}: ${path} is missing" pod="${name}"`;
        if (!machine.kubelet.log.includes(line)) machine.kubelet.log.push(line);
        return false;
      }
    }
    return true;
  }

  async function start(sandbox) {
    const [{ name, image, command = [], args = [], volumeMounts = [] }] = sandbox.pod.spec.containers;
    const words = [...command, ...args];
    const container = {
      ...{
        id: `c${++lastId}`,
        sandboxId: sandbox.id,
        name,
        image,
        words,
        pod: sandbox.name,
        namespace: sandbox.namespace,
      },
      ...{ state: 'running', createdAt: stamp(), machine, exit: (...how) => exit(container, ...how) },
      logPath: `/var/log/pods/${sandbox.namespace}_${sandbox.name}_${sandbox.id}/${name}/${sandbox.starts++}.log`,
      flag: (flag) => words.findLast((word) => word.startsWith(`--${flag}=`))?.slice(flag.length + 3),
      hostPath(path = '') {
        const mount = volumeMounts.findLast(({ mountPath }) => `${path}/`.startsWith(`${mountPath}/`));
        const volume = mount && sandbox.pod.spec.volumes.find((item) => item.name === mount.name);
        return volume && volume.hostPath.path + path.slice(mount.mountPath.length);
      },
      read: async (path) => container.hostPath(path) && disk.read(container.hostPath(path)).catch(() => undefined),
      isUp: () =>
        container.state === 'running' &&
        !container.failsEarly &&
        !container.killedAt &&
        Date.now() >= container.createdAt + WARM_UP_MS,
    };
    // What the real ones read only as they start.
    container.trusted = await container.read(
      container.flag('trusted-ca-file') ?? container.flag('service-account-key-file'),
    );
    const fault =
      machine.podError(name, words) ||
      (await missingFile(container)) ||
      (await badSigner(container)) ||
      (await onStart(container));
    if (fault) {
      const { line = fault, afterMs = 0, code = 1 } = fault;
      Object.assign(container, { error: line, code, failsEarly: !afterMs, failsAt: container.createdAt + afterMs });
    }
    sandbox.containers = [...sandbox.containers.slice(-1), container];
    machine.podStarts.push(name);
  }

  const find = (id) => containers().find((container) => container.id === id);
  const cri = {
    version: async () => ({ name: 'containerd', version: '2.1.4', api: 'v1' }),
    status: async () => ({
      conditions: [{ type: 'RuntimeReady', status: true, reason: '', message: '' }],
      config: machine.runtimeConfig && JSON.stringify(machine.runtimeConfig),
      network: machine.runtimeNetwork,
    }),
    cgroupDriver: async () => 'systemd',
    hasImage: async (name) => !machine.missingImages?.includes(name),
    async pullImage(name) {
      if (machine.pullError) throw new CriError('failed', machine.pullError);
      machine.missingImages = machine.missingImages?.filter((other) => other !== name);
    },
    listSandboxes: async () =>
      [...sandboxes.values()].map(({ id, name, namespace, stoppedAt, seenAt }) => ({
        id,
        name,
        namespace,
        seenAt,
        isStopped: !!stoppedAt,
      })),
    removeSandbox: async (id) => [...sandboxes.values()].filter((sandbox) => sandbox.id === id).forEach(remove),
    listContainers: async () =>
      containers().map(({ id, sandboxId, name, pod, namespace, state, createdAt }) => ({
        id,
        sandboxId,
        name,
        pod,
        namespace,
        state,
        createdAt,
      })),
    async containerExit(id) {
      if (!find(id)) throw new CriError('failed', `container ${id} not found`);
      const { exitCode = 0, finishedAt = 0, logPath } = find(id);
      return { exitCode, finishedAt, logPath, message: '' };
    },
    async stopContainer(id, graceSeconds) {
      const container = find(id);
      terminate(container, graceSeconds * 1000);
      if (container?.state === 'running') await pass(container.killedAt - Date.now());
      exit(container, 137);
    },
    isPinned: async () => true,
    async startJob({ name, image, command, folder, logFolder }) {
      const sandbox = { id: `s${++lastId}`, name, namespace: 'kube-system', pod: {}, containers: [] };
      if (sandboxes.has(name)) throw new CriError('failed', `the name ${name} is reserved`);
      sandboxes.set(name, sandbox);
      // Kubernetes' own builds of the image have no etcdutl.
      if (command[0] === 'etcdutl' && /:3\.(5\.(1?\d|2[0-3])|6\.[0-4])-/.test(image))
        throw new CriError('failed', 'exec: "etcdutl": executable file not found in $PATH');
      const container = { id: `c${++lastId}`, name, pod: name, namespace: 'kube-system', state: 'running' };
      sandbox.containers.push(Object.assign(container, { words: command, isUp: () => false, createdAt: stamp() }));
      container.logPath = `${logFolder}/${name}.log`;
      await pass(1000);
      const error =
        machine.podError(name, command) || (command.length > 0 && (await onJob(machine, { image, command, folder })));
      exit(container, error ? 1 : 0, error);
      return container.id;
    },
    close() {},
  };
  const isBusy = () => waiting.size > 0 || [...sandboxes.values()].some(({ isEnding }) => isEnding);
  return { cri, sync, isBusy, runContainers, running, containers, sandboxes };
}

async function missingFile(container) {
  for (const path of container.words.flatMap((word) => FILE_FLAG.exec(word)?.[3] ?? [])) {
    if (!(await container.read(path))) return `Error: open ${path}: no such file or directory`;
  }
}

async function badSigner({ read, flag }) {
  const count = (await read(flag('cluster-signing-cert-file')))?.match(/BEGIN CERTIFICATE/g)?.length;
  return count > 1 && `error reading CA cert file: expected 1 certificate, found ${count}`;
}
