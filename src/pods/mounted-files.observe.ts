import { hostPathOf, inputFlagsOf, mountsOfPod } from '../manifests/mounts.ts';
import { isClusterCredential } from '../manifests/pki-plan.ts';
import { certificatesDirOf, flagOfPod } from '../manifests/read-pod.ts';
import type { Reader } from '../pki/kubeconfig.ts';
import { readCarriedFiles } from '../state/carried-files.ts';
import { readPod } from '../state/pods.observe.ts';
import type { Fields } from '../support/data.ts';
import { isWithin } from '../support/paths.ts';

/** The host's files that a static pod reads only as it starts, such as an audit policy, besides the cluster's credentials. */
export async function mountedFilesOf(files: Reader, component: string): Promise<string[]> {
  const pod = component === 'etcd' ? undefined : await readPod(files, component);
  if (!pod) return [];
  const mounts = mountsOfPod(pod);
  const certificatesDir = certificatesDirOf(await readPod(files, 'kube-apiserver'));
  const carried = (await readCarriedFiles(files))?.files.map(({ path }) => path) ?? [];
  const named = inputFlagsOf(pod).flatMap(({ name, path: inside }) => {
    const path = hostPathOf(mounts, inside);
    if (!path || isClusterCredential(path, certificatesDir)) return [];
    // A mount of the file itself does not follow a file that is replaced. A rollout proves its files by a restart.
    const isLive = isReloaded(pod, name) && !mounts.some(({ hostPath }) => hostPath === path);
    return isLive && !carried.includes(path) ? [] : path;
  });
  const extra = mounts.filter(({ hostPath }) => hostPath !== certificatesDir);
  return [...named, ...carried.filter((path) => extra.some(({ hostPath }) => isWithin(path, hostPath)))];
}

const isReloaded = (pod: Fields, flag: string): boolean =>
  /^(authentication-config|authorization-config|.*client-ca-file|tls-(cert|private-key)-file)$/.test(flag) ||
  flagOfPod(pod, `${flag}-automatic-reload`) === 'true';
