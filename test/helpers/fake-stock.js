// A machine of fake-control-plane.js with no software, on which what is installed is what runs.
import { existsSync, readFileSync, renameSync } from 'node:fs';
import { basename } from 'node:path';
import { findProgram } from '../../src/host/find-program.ts';
import { readTar } from '../../src/support/tar.ts';
import { CONTAINERD_SOCKET } from './fake-host.js';

const ended = (exitCode, stdout, stderr = '') => ({ exitCode, stdout, stderr, timedOut: false });

/** `mirror` is a `fakeMirror`, which the machine reaches under the upstream names. */
export async function stockMachine(world, hostname, mirror, files = {}) {
  const machine = await world.machine(hostname, { programs: ['mount', 'losetup', 'cp', 'iptables', 'grep'] });
  const { root, disk, context: plainContext } = machine;
  const [socket, hidden] = [root + CONTAINERD_SOCKET, `${root}/run/hidden.sock`];
  renameSync(socket, hidden);
  machine.remove('/usr/bin/kubelet');
  machine.write(files);

  const says = async (path) => /^echo '(.*)'$/m.exec((await disk.read(path)) ?? '')?.[1];
  const containerd = {
    active: false,
    starts: 0,
    log: [],
    /** In place of its config's. */ pause: undefined,
    /** By name: its id, and whether it is pinned. */ images: new Map(),
  };
  Object.assign(machine, {
    containerd,
    /** Given its config, the line that containerd exits with. */ containerdError: () => undefined,
  });
  const setListening = (isOn) =>
    existsSync(isOn ? hidden : socket) && renameSync(...(isOn ? [hidden, socket] : [socket, hidden]));
  const service = {
    async status() {
      const { active, starts, pid } = containerd;
      return { exists: true, active, pid, busy: false, runId: String(starts) };
    },
    async restart() {
      const unit =
        (await disk.read('/etc/systemd/system/containerd.service')) ??
        (await disk.read('/lib/systemd/system/containerd.service'));
      const version = await says(/^ExecStart=(\S+)/m.exec(unit)[1]);
      const error = version ? machine.containerdError(await disk.read('/etc/containerd/config.toml')) : 'No such file';
      const log = [error, 'containerd.service: Main process exited'];
      Object.assign(containerd, {
        active: true,
        starts: containerd.starts + 1,
        pid: error ? undefined : 99,
        version,
        log,
      });
      setListening(!error);
    },
    stop: async () => (Object.assign(containerd, { active: false, pid: undefined }), setListening(false)),
    log: async () => containerd.log,
  };
  machine.startContainerd = service.restart;

  async function ctr([, , verb, subject]) {
    if (verb === 'label') return ((containerd.images.get(subject).isPinned = true), ended(0, ''));
    if (machine.importError) return ended(1, '', machine.importError);
    const blobs = new Map();
    for await (const { name, content } of readTar([readFileSync(root + subject)], {
      name: subject,
      maxBytes: 1e9,
      maxEntries: 1e3,
    }))
      for await (const part of content) blobs.set(basename(name), (blobs.get(basename(name)) ?? '') + part);
    const blob = ({ digest }) =>
      blobs.get(digest.slice(7)) ?? Promise.reject(new Error(`content ${digest}: not found`));
    for (const entry of JSON.parse(blobs.get('index.json')).manifests) {
      const { config, layers } = JSON.parse(await blob(entry));
      await Promise.all([config, ...layers].map(blob));
      containerd.images.set(entry.annotations['io.containerd.image.name'], { id: config.digest });
    }
    return ended(0, '');
  }

  machine.context = (more) => {
    const { host, ...context } = plainContext(more);
    const exec = {
      ...host.exec,
      which: async (name) => (await findProgram(disk, name)) ?? host.exec.which(name),
      async run(path, args, options) {
        if (machine.tools?.[path]) return ended(0, machine.tools[path](args) ?? '');
        if (basename(path) === 'ctr') return ctr(args);
        if (args.join(' ') === 'config dump') {
          const config = await disk.read('/etc/containerd/config.toml');
          return ended(
            0,
            config.replace(/^sandbox = .*/m, (line) => (containerd.pause ? `sandbox = '${containerd.pause}'` : line)),
          );
        }
        if (path === 'dpkg-query' && args[1].startsWith('/usr/bin/'))
          return ended(0, `${basename(args[1])}: ${args[1]}`);
        const text = /version/.test(args[0]) && path.startsWith('/') && (await says(path));
        return text ? ended(0, text) : /version/.test(args[0]) ? ended(1, '') : host.exec.run(path, args, options);
      },
    };
    async function initSystem() {
      const own = await host.initSystem();
      const kubelet = {
        ...own,
        async restart() {
          await own.restart();
          const process = machine.kubeletProcess();
          if (!process) return;
          process.executable = await disk.realPath(process.args[0]);
          machine.kubeletVersion = (await says(process.executable)).replace('Kubernetes v', '');
        },
      };
      const either =
        (verb) =>
        (name, ...rest) =>
          (name === 'containerd' ? service : kubelet)[verb](name, ...rest);
      return { ...own, ...Object.fromEntries(Object.keys(service).map((verb) => [verb, either(verb)])) };
    }
    const cri = async (endpoint) => ({
      ...(await host.cri(endpoint)),
      ...(machine.isOffline && {
        hasImage: async (name) => [...containerd.images].some(([other, { id }]) => [other, id].includes(name)),
        isPinned: async (name) => containerd.images.get(name)?.isPinned === true,
        pullImage: (name) => Promise.reject(new Error(`${name} is pulled on a host with no network`)),
      }),
    });
    const daemon = { executable: '/usr/local/bin/containerd', args: ['containerd'] };
    const process = async (pid) => (pid === containerd.pid ? daemon : host.system.process(pid));
    const system = { ...host.system, process };
    const get = machine.isOffline ? (url) => Promise.reject(new Error(`${url} is out of reach`)) : mirror.get;
    return { ...context, get, host: { ...host, exec, initSystem, cri, system } };
  };
  return machine;
}

/** The version that each link leads to. */
export function linkedVersions(machine) {
  const tree = machine.tree();
  const links = ['bin/kubelet', 'bin/kubectl', 'bin/containerd', 'sbin/runc'].map((name) => `/usr/local/${name}`);
  return [...links, '/opt/cni/bin/bridge'].map((path) => /^-> .*\/([\d.]+)\//.exec(tree[path])?.[1]);
}
