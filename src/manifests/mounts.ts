// Where on the host the files are that a static pod sees.
import { type Fields, dig, digString } from '../support/data.ts';
import { isWithin } from '../support/paths.ts';
import type { Extras, HostMount } from './cluster.ts';
import { listAt, mainContainer, wordsOfPod } from './read-pod.ts';

/** Of all its containers. */
export function mountsOfPod(pod: Fields): HostMount[] {
  const mounts = listAt(pod, 'spec', 'containers').flatMap((container) => listAt(container, 'volumeMounts'));
  return mounts.flatMap((mount) => {
    const [name = '', mountPath, subPath] = ['name', 'mountPath', 'subPath'].map((field) => digString(mount, field));
    const volume = listAt(pod, 'spec', 'volumes').find((item) => dig(item, 'name') === name);
    const [path, pathType] = ['path', 'type'].map((field) => digString(volume, 'hostPath', field));
    return path && mountPath ? { name, mountPath, hostPath: subPath ? `${path}/${subPath}` : path, pathType } : [];
  });
}

const bare = (path: string): string => path.replace(/\/+$/, '');

/** Undefined for a path that is part of the image. */
export function hostPathOf(mounts: HostMount[], inside: string): string | undefined {
  const [mount] = mounts
    .filter(({ mountPath }) => isWithin(inside, mountPath))
    .sort((a, b) => b.mountPath.length - a.mountPath.length);
  return mount && bare(mount.hostPath) + inside.slice(bare(mount.mountPath).length);
}

/** The flags that name what a component writes. */
export const isOutputFlag = (name: string): boolean =>
  /^(audit-log-path|log-file|log-outputs|write-config-to)$|-dir$/.test(name);

const FILE_FLAG = /^--([\w-]*(?:file|config|-key|-certificate))=(\/(?!dev\/|proc\/).*)/;

/** The flags that name a file to read, with its path in the pod. */
export const inputFlagsOf = (pod: Fields | undefined): { name: string; path: string }[] =>
  wordsOfPod(pod).flatMap((word) => {
    const [, name = '', path] = FILE_FLAG.exec(word) ?? [];
    return path && !isOutputFlag(name) ? { name, path } : [];
  });

/** Those of them, as they are written, whose file none of a pod's volumes holds. */
export function unmountedFlagsOf(pod: Fields | undefined): string[] {
  const folders = listAt(mainContainer(pod), 'volumeMounts').map((mount) => digString(mount, 'mountPath') ?? '');
  return inputFlagsOf(pod).flatMap(({ name, path }) =>
    folders.some((folder) => isWithin(path, folder)) ? [] : `--${name}=${path}`,
  );
}

interface MountedPath {
  path: string;
  /** The volume or flag that names it. */
  namedBy: string;
  /** Without it the component does not start. Otherwise the runtime makes a folder there. */
  isRequired: boolean;
}

/** What a component's extra volumes, and the extra args that point into them, expect on the host. */
export function mountedPathsOf({ extraVolumes = [], extraArgs = [] }: Extras, certificatesDir: string): MountedPath[] {
  const volumes = extraVolumes
    .filter(({ pathType }) => !pathType?.endsWith('OrCreate'))
    .map(({ name, hostPath, pathType }) => ({ path: hostPath, namedBy: `the volume ${name}`, isRequired: !!pathType }));
  const files = extraArgs.flatMap(({ name, value }) => {
    // The certificates have a volume of their own, which hides that part of a volume above it.
    const isCertificate = isWithin(value, certificatesDir);
    const mounts = extraVolumes.filter(({ mountPath }) => !isCertificate || isWithin(mountPath, certificatesDir));
    const path = isOutputFlag(name) ? undefined : hostPathOf(mounts, value);
    return path ? { path, namedBy: `--${name}`, isRequired: true } : [];
  });
  return [...volumes.filter(({ path }) => !files.some((file) => file.path === path)), ...files];
}
