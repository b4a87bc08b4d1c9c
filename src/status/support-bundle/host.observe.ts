// The allow-list of what a support bundle takes from the host. No key, kubeconfig or data of etcd is on it.
import { BALANCER_SERVICE } from '../../balancer/record.ts';
import { JOURNAL } from '../../engine/journal.ts';
import type { Run } from '../../engine/run.ts';
import { filesBelow } from '../../host/files-below.ts';
import type { Files } from '../../host/files.ts';
import { readTail } from '../../host/read-tail.ts';
import { COMPONENTS, manifestPath } from '../../manifests/static-pod.render.ts';
import { withRuntime } from '../../runtime/connection.ts';
import { identifyRuntime } from '../../runtime/hints.ts';
import { readKubeletUnit } from '../../state/kubelet-command.observe.ts';
import * as paths from '../../support/paths.ts';
import { type Item, MAX_ITEM_BYTES } from './items.observe.ts';

const FILES = [
  ...[
    '/etc/os-release',
    '/etc/hosts',
    paths.DEFAULT_RESOLV_CONF,
    '/proc/cmdline',
    '/proc/swaps',
    '/proc/self/mountinfo',
  ],
  ...['cpu', 'io', 'memory'].map((resource) => `/proc/pressure/${resource}`),
  ...[paths.RESULT_FILE, paths.STATE_FILE, paths.CONTROL_PLANE_FILE, paths.REJECTED_FILE, ...Object.values(JOURNAL)],
  ...[paths.BALANCER_FILE, paths.API_SERVERS_FILE, paths.BALANCER_REPORT_FILE, paths.BALANCER_UNIT, paths.MOVE_FILE],
  ...[paths.DEFAULT_CONFIG, paths.NO_JOIN_FILE, '/etc/default/nodeboot'],
  ...[paths.KUBELET_CONFIG, paths.KUBELET_ENV_FILE, paths.KUBELET_INSTANCE_CONFIG, paths.OPENRC_CONF],
  ...[
    '/etc/default/kubelet',
    '/etc/sysconfig/kubelet',
    paths.SYSCTL_FILE,
    paths.CONTAINERD_CONFIG,
    '/etc/crio/crio.conf',
  ],
  ...COMPONENTS.map(manifestPath),
];

/** Folders, and the names in them that are configs. A network plugin keeps a kubeconfig in its own. */
const FOLDERS: [string, RegExp][] = [
  [paths.CONFIG_FOLDER, /\.ya?ml$/],
  ['/etc/cni/net.d', /\.conf(list)?$/],
  ['/etc/crio/crio.conf.d', /\.conf$/],
  [`${paths.CONTAINERD_UNIT}.d`, /\.conf$/],
];

const COMMANDS = {
  addresses: 'ip address',
  routes: 'ip route show table all',
  ports: 'ss -ltnp',
  // Without their arguments, which may hold anybody's secrets.
  processes: 'ps -eo pid,ppid,stat,etime,pcpu,rss,comm --sort=-rss',
  kernel: 'dmesg --level=emerg,alert,crit,err,warn',
};

const OF_SYSTEMD = {
  clock: 'timedatectl',
  'failed-units': 'systemctl --failed --no-pager',
  jobs: 'systemctl list-jobs --no-pager',
};

const POD_LOGS = '/var/log/pods';
const LOGGED_PODS = [...COMPONENTS, 'kube-proxy'].sort();
const LOGS_OF_A_POD = 3;
const LOG_AGE_MS = 7 * 86_400_000;

export async function hostItems(run: Run, socket: string): Promise<Item[]> {
  const { files, exec, system } = run.host;
  const initSystem = await run.host.initSystem();
  const inFolders = FOLDERS.map(async ([folder, names]) =>
    (await files.list(folder)).flatMap((name) => (names.test(name) ? `${folder}/${name}` : [])),
  );
  const units = (await readKubeletUnit(files)).map(({ path }) => path);
  const configs = [...FILES, ...(await Promise.all(inFolders)).flat(), ...units];
  const found = await Promise.all(configs.map((path) => files.stat(path).catch(() => true)));

  const commands = Object.entries({ ...COMMANDS, ...(initSystem?.kind === 'systemd' && OF_SYSTEMD) });
  const output = async (line: string, signal: AbortSignal): Promise<string> => {
    const [program = '', ...args] = line.split(' ');
    const { stdout, stderr } = await exec.run(program, args, { signal });
    return `$ ${line}\n${stdout}\n${stderr}`;
  };
  const log = async (service: string, signal: AbortSignal): Promise<string | undefined> =>
    initSystem?.kind === 'systemd'
      ? output(`journalctl --unit=${service}.service --lines=5000 --output=short-iso --all --no-pager`, signal)
      : (await initSystem?.log(service, Date.now() - LOG_AGE_MS))?.join('\n');
  const balancer = (await files.stat(paths.BALANCER_FILE)) ? [BALANCER_SERVICE] : [];
  const services = ['kubelet', 'nodeboot', ...balancer, ...[identifyRuntime(socket)?.service ?? []].flat()];
  return [
    {
      name: 'host.json',
      read: async () => ({
        kernel: system.kernelRelease(),
        cpus: await system.cpuCount(),
        ...(await system.describe()),
      }),
    },
    {
      name: 'containers.json',
      read: (asking) =>
        withRuntime(asking, socket, async (cri) => ({
          status: (await cri.status()).conditions,
          containers: await cri.listContainers(),
        })),
    },
    ...configs
      .filter((_, index) => found[index])
      .map((path): Item => ({
        name: `files${path}`,
        isConfig: true,
        read: () => readTail(files, path, MAX_ITEM_BYTES),
      })),
    ...commands.map(([name, line]): Item => ({
      name: `commands/${name}.txt`,
      read: ({ signal }) => output(line, signal),
    })),
    ...services.map((name): Item => ({ name: `logs/${name}.log`, read: ({ signal }) => log(name, signal) })),
    ...(await Promise.all(LOGGED_PODS.map((component) => podLogs(files, component)))).flat(),
  ];
}

/** A component's newest logs, which are there though the runtime and the API server are down. */
async function podLogs(files: Files, component: string): Promise<Item[]> {
  const logs: { path: string; time: number }[] = [];
  for (const pod of (await files.list(POD_LOGS)).filter((name) => name.startsWith(`kube-system_${component}-`))) {
    for (const path of await filesBelow(files, `${POD_LOGS}/${pod}/${component}`))
      if (path.endsWith('.log')) logs.push({ path, time: (await files.stat(path))?.modifiedAt ?? 0 });
  }
  const newest = logs.sort((a, b) => b.time - a.time).slice(0, LOGS_OF_A_POD);
  return newest.map(({ path }, age) => ({
    name: `logs/${component}${age > 0 ? `.${age}` : ''}.log`,
    read: () => readTail(files, path, MAX_ITEM_BYTES),
  }));
}
