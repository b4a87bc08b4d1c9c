// The folder in which containerd looks for the registries' settings, and the change that gives it one.
import type { Resource } from '../../engine/resource.ts';
import type { Run } from '../../engine/run.ts';
import type { ProcessInfo } from '../../host/system.ts';
import { fileResource, resource } from '../../registry/kinds.ts';
import { type Fields, dig, digString, isEmpty, isFields } from '../../support/data.ts';
import { CONTAINERD_CONFIG, DEFAULT_CRI_SOCKET } from '../../support/paths.ts';
import { quoted } from '../../support/text.ts';
import { IMAGE_PLUGINS, criTable, readWithImports } from '../cgroup-driver.observe.ts';
import { findContainerdProcess } from '../containerd.observe.ts';
import { restartCommand } from '../hints.ts';
import { EDIT_MARK, configPathLine, meaningOf, registryTable, withConfigPath } from './config-path.render.ts';
import { HOSTS_FOLDER, blocked } from './places.ts';

export interface Containerd {
  socket: string;
  /** Of one that answers. Only 1.x says which settings it has for images. */
  running?: { version: string; config: unknown };
  /** It is yet to be installed, with a config of nodeboot's unless there is one. */
  isInstalling?: boolean;
}

type Found = { folder: string; resources: Resource[] };

export async function observeConfigPath(run: Run, containerd: Containerd): Promise<Found> {
  const { target } = run.host;
  const { running } = containerd;
  const inUse = digString(running?.config, 'registry', 'configPath');
  if (inUse) return { folder: firstFolder(inUse), resources: [] };

  const process = running && (await findContainerdProcess(run.host));
  const path = configOf(process);
  const present = await target.read(path);
  if (present === undefined && containerd.isInstalling) return { folder: HOSTS_FOLDER, resources: [] };
  const text = present ?? 'version = 2\n';
  const configs = present === undefined ? new Map([[path, { version: 2 }]]) : await readWithImports(target, path);
  if (!configs) throw blocked(`${path} or one of its imports cannot be read as TOML`, "Fix containerd's config.");
  requireOwnSocket(containerd, path, configs.get(path));

  const release = running?.version ?? '';
  const settingsWith = (main = configs.get(path)!): Fields =>
    criTable([...new Map(configs).set(path, main).values()], release, 'registry');
  const stated = digString(settingsWith(), 'config_path');
  const folder = stated ? firstFolder(stated) : HOSTS_FOLDER;
  const restart = (reason?: string): Resource =>
    resource('containerd', 'containerd/registries', { sources: [path], needs: [path], reason });
  const restartIt = `run ${await restartCommand(run.host, 'containerd')}`;
  const changed = process && (await findNewer(run, [...configs.keys()], process));

  // From 2.1, pulls take a list of folders for the name of one.
  if (stated && (!stated.includes(':') || hasOldPulls(release))) {
    const isOwn = text.includes(EDIT_MARK);
    // With the service in its plan, a run finishes the restart that a killed run did not get to.
    if (isOwn && process && inUse === '') return { folder, resources: [restart('it has not read its config_path')] };
    const notRead = `containerd has not read the config_path in ${path}`;
    if (inUse === '') throw blocked(notRead, `To apply \`registries\`, ${restartIt}.`);
    if (changed) {
      const message = `${changed} has changed since containerd started. If its config_path is new, ${restartIt}.`;
      run.reporter.warn(message, 'SETTING_PENDING');
    }
    return { folder, resources: isOwn && process ? [restart()] : [] };
  }

  const plugins = IMAGE_PLUGINS[Math.min(Number(configs.get(path)?.version ?? 1), 3)] ?? [];
  const content = plugins
    .map((plugin) => withConfigPath(text, plugin, folder))
    .find((edit) => edit && settingsWith(meaningOf(edit)).config_path === folder);
  const file = await target.lstat(path);
  const obstacle =
    findConflict(settingsWith()) ??
    (await findLostFolder(run, stated, release)) ??
    (file?.type === 'link' ? 'the file is a link' : undefined) ??
    (content ? undefined : 'an import or an inline table has the last word on it') ??
    (changed && `${changed} has changed since containerd started`) ??
    (running && (await findRestartRisk(run, containerd, process)));
  if (obstacle || !content) {
    const line = `${configPathLine(folder)} under ${registryTable(plugins[0] ?? '')}`;
    const message = `\`registries\` needs one folder as containerd's config_path, and nodeboot does not set it in ${path}: ${obstacle}`;
    throw blocked(message, `Set ${line}, then ${restartIt}.`);
  }
  return { folder, resources: [fileResource({ path, content, mode: file && file.mode & 0o777 }), restart()] };
}

/** 1.x and 2.0 pull without the transfer service. */
export const hasOldPulls = (version: string): boolean => /^v?(1|2\.0)\./.test(version);

function firstFolder(list: string): string {
  const folder = list.split(':')[0]!.replace(/\/+$/, '');
  if (folder.startsWith('/')) return folder;
  throw blocked(`containerd's config_path is no absolute path: ${quoted(list)}`, `Set it to ${HOSTS_FOLDER}.`);
}

const configOf = (process: ProcessInfo | undefined): string =>
  /\0--?(?:c|config)[\0=](\/[^\0]+)/.exec(process?.args.join('\0') ?? '')?.[1] ?? CONTAINERD_CONFIG;

const socketPath = (socket: string): string => socket.replace(/^(unix:\/\/)?(\/var(?=\/run\/))?/, '');

/** A host may have a second containerd, whose config is elsewhere. */
function requireOwnSocket({ socket }: Containerd, path: string, config: Fields | undefined): void {
  const address = digString(config, 'grpc', 'address') || DEFAULT_CRI_SOCKET;
  if (socketPath(address) === socketPath(socket)) return;
  const message = `${path} is not the config of the containerd at ${socket}, so its config_path is not known`;
  throw blocked(message, 'Take `registries` out, and give that containerd its hosts.toml files yourself.');
}

// The start of a process is known to 20 ms.
const CLOCK_SLACK_MS = 30;

async function findNewer({ host }: Run, paths: string[], { startedAt }: ProcessInfo): Promise<string | undefined> {
  for (const path of paths) {
    const modifiedAt = (await host.target.stat(path))?.modifiedAt ?? 0;
    if (modifiedAt > startedAt + CLOCK_SLACK_MS && modifiedAt <= Date.now()) return path;
  }
  return undefined;
}

/** With either of these and a config_path, containerd serves no CRI. */
function findConflict({ mirrors, configs }: Fields): string | undefined {
  const hasTls = isFields(configs) && Object.values(configs).some((config) => dig(config, 'tls'));
  const name = isFields(mirrors) && !isEmpty(mirrors) ? 'registry.mirrors' : hasTls && 'the tls of registry.configs';
  return name ? `containerd refuses it beside ${name}, which you must first move into \`registries\`` : undefined;
}

/** From 2.2, the default is containerd's folder and Docker's. */
async function findLostFolder({ host }: Run, stated: string | undefined, release: string): Promise<string | undefined> {
  const byDefault = /^v?(1|2\.[01])\.|^$/.test(release) ? [] : ['/etc/docker/certs.d'];
  for (const folder of stated ? stated.split(':').slice(1) : byDefault)
    if ((await host.target.list(folder)).length > 0) return `containerd would no longer read ${folder}`;
  return undefined;
}

async function findRestartRisk(
  { host }: Run,
  { socket }: Containerd,
  process: ProcessInfo | undefined,
): Promise<string | undefined> {
  const isUsual = socketPath(socket) === socketPath(DEFAULT_CRI_SOCKET);
  if (!process || !isUsual || (await host.initSystem())?.kind !== 'systemd')
    return "it restarts only systemd's containerd.service, at the usual socket";
  const { stdout } = await host.exec.run('systemctl', ['show', 'containerd.service', '--property=KillMode']);
  return stdout.trim() === 'KillMode=process' ? undefined : 'without KillMode=process, a restart ends all containers';
}
