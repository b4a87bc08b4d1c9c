// The kernel's limits that stop every pod at once when they are reached.
import { type Observation, type Probing, ask, failing, healthy } from '../../health/probe.ts';
import type { Files } from '../../host/files.ts';

interface Limit {
  what: string;
  /** The files that hold the number in use and the limit. */
  used: string;
  most: string;
  /** Finds the number in use, if that is not the first. */
  pattern?: RegExp;
  raise: string;
}

// Starting one pod takes some dozens of threads.
const SPARE = 32;

const sysctl = (what: string, name: string, used: string, pattern?: RegExp): Limit => ({
  ...{ what: `${what} that ${name} allows`, used, pattern },
  most: `/proc/sys/${name.replaceAll('.', '/')}`,
  raise: `Raise the sysctl ${name}`,
});

/** In the layouts of cgroup v2 and v1. */
const tasksOf = (cgroup: string, raise: string): Limit[] =>
  [`/sys/fs/cgroup/${cgroup}`, `/sys/fs/cgroup/pids/${cgroup}`].map((folder) => ({
    ...{ what: `processes that ${cgroup.replace(/.*\//, '')} may have`, raise },
    ...{ used: `${folder}/pids.current`, most: `${folder}/pids.max` },
  }));

const LIMITS = [
  ...['kernel.pid_max', 'kernel.threads-max'].map((name) => sysctl('processes', name, '/proc/loadavg', /(?<=\/)\d+/)),
  sysctl('open files', 'fs.file-max', '/proc/sys/fs/file-nr'),
  sysctl('tracked connections', 'net.netfilter.nf_conntrack_max', '/proc/sys/net/netfilter/nf_conntrack_count'),
  ...['kubepods.slice', 'kubepods'].flatMap((cgroup) =>
    tasksOf(cgroup, "Reserve fewer PIDs in the kubelet's config and restart it"),
  ),
  ...['containerd', 'crio', 'kubelet'].flatMap((service) =>
    tasksOf(`system.slice/${service}.service`, `Run 'systemctl set-property ${service} TasksMax=infinity'`),
  ),
];

export async function probeLimits(probing: Probing): Promise<Observation[]> {
  const { files, system } = probing.host;
  const reached = await Promise.all(LIMITS.map((limit) => isReached(files, limit)));
  const found = LIMITS.filter((_, index) => reached[index]).map(({ what, raise }) =>
    failing(`Nearly all the ${what} are in use`, `${raise}, or end what uses so many.`),
  );
  const { value: short } = await ask(probing, () => system.inotifyShortage());
  if (short) {
    const hint = `Raise the sysctl fs.inotify.max_user_${short}, or end what uses so many.`;
    found.push(
      failing(`All of root's inotify ${short} are in use, so the kubelet and new pods cannot watch files`, hint),
    );
  }
  return found.length > 0 ? found : [healthy('Processes, open files, inotify and connections have room')];
}

async function isReached(files: Files, { used, most, pattern = /\d+/ }: Limit): Promise<boolean> {
  const [usedText = '', mostText = ''] = await Promise.all(
    [used, most].map((path) => files.read(path).catch(() => undefined)),
  );
  const limit = Number(mostText);
  return limit > 0 && Number(pattern.exec(usedText)?.[0]) > limit - SPARE;
}
