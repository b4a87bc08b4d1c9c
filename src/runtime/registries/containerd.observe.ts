import type { DesiredFile } from '../../engine/files.ts';
import type { Resource } from '../../engine/resource.ts';
import type { Run } from '../../engine/run.ts';
import { dig, isEmpty, isFields, parseJson } from '../../support/data.ts';
import { type Containerd, hasOldPulls, observeConfigPath } from './config-path.observe.ts';
import { hostsFiles } from './hosts.render.ts';
import { blocked } from './places.ts';
import { type Endpoint, type Registries, mirrorsOf, upstreamOf } from './registries.ts';

/** What one runtime needs for the registries. */
export interface RuntimeSetup {
  files: DesiredFile[];
  /** A file in the format of Docker's config.json, and the servers whose logins go there. */
  auth: { path: string; endpoints: Endpoint[] };
  hostsFolder?: string;
  /** What puts the files into effect. */
  last?: Resource[];
}

export async function setUpContainerd(
  run: Run,
  registries: Registries,
  containerd: Containerd,
  kubeletFile: string,
): Promise<RuntimeSetup> {
  const { folder, resources } = await observeConfigPath(run, containerd);
  const files = hostsFiles(registries, folder);
  for (const file of files) if ('linkTo' in file) await requireFree(run, file);

  const logins = Object.keys(registries).flatMap((host) =>
    registries[host]?.login ? upstreamOf(registries, host) : [],
  );
  // containerd offers a login from the kubelet to each mirror that asks for one.
  const endpoints = logins.filter(({ host }) => mirrorsOf(registries, host).every((mirror) => mirror.host === host));
  if (endpoints.length > 0) await warnOfHiddenLogins(run, kubeletFile);

  const version = containerd.running?.version ?? '';
  const mirrors = Object.keys(registries).flatMap((host) => mirrorsOf(registries, host).map((mirror) => mirror.host));
  const byHeader = logins.filter((login) => !endpoints.includes(login) || mirrors.includes(login.host));
  if (hasOldPulls(version) && byHeader.length > 0) {
    const hosts = byHeader.map(({ host }) => host).join(', ');
    const message = `Where a mirror is used, containerd ${version} sends the login for ${hosts} only as basic authentication. A server that takes only tokens needs containerd 2.1.`;
    run.reporter.warn(message, 'ASSUMED');
  }
  return { files, auth: { path: kubeletFile, endpoints }, hostsFolder: folder, last: resources };
}

/** containerd first looks for a name with `_PORT_` in place of `:PORT`. */
async function requireFree({ host: { target } }: Run, link: { path: string; linkTo: string }): Promise<void> {
  for (const path of new Set([link.path, link.path.replace(/:(\d+)$/, '_$1_')])) {
    if (!(await target.lstat(path)) || (await target.readLink(path)) === link.linkTo) continue;
    const hint = 'Move it away, and put what it says into `registries`; or take that entry out of `registries`.';
    throw blocked(`${path} has settings for containerd that nodeboot did not write`, hint);
  }
}

/** The kubelet reads only the first of these files that it finds. */
async function warnOfHiddenLogins({ host: { target }, reporter }: Run, kubeletFile: string): Promise<void> {
  if (await target.stat(kubeletFile)) return;
  for (const path of ['/root/.docker/config.json', '/.docker/config.json']) {
    const auths = dig(parseJson((await target.read(path)) ?? ''), 'auths');
    if (!isFields(auths) || isEmpty(auths)) continue;
    const message = `The kubelet reads ${kubeletFile} in place of ${path}. If pods need the logins there, add them to \`registries\`.`;
    reporter.warn(message, 'SETTING_OUTRANKED');
  }
}
