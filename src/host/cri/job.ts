import { randomUUID } from 'node:crypto';
import type { MessageInitShape } from '@bufbuild/protobuf';
import { type CreateContainerRequestSchema, NamespaceMode } from './api_pb.ts';
import type { Job } from './cri.ts';

/** What a kubelet would send for such a pod. */
export function configsOf(job: Job): MessageInitShape<typeof CreateContainerRequestSchema> {
  const { name, image, command, folder, logFolder, cgroupDriver } = job;
  const metadata = { name, namespace: 'kube-system', uid: randomUUID() };
  const labels = Object.fromEntries(
    Object.entries(metadata).map(([key, value]) => [`io.kubernetes.pod.${key}`, value]),
  );
  // On the host's network, a pod needs no network plugin.
  const namespaceOptions = { network: NamespaceMode.NODE, pid: NamespaceMode.CONTAINER };
  const cgroupParent = cgroupDriver === 'systemd' ? 'system.slice' : '/';
  return {
    sandboxConfig: {
      metadata,
      labels,
      logDirectory: logFolder,
      linux: { cgroupParent, securityContext: { namespaceOptions } },
    },
    config: {
      metadata: { name },
      labels: { ...labels, 'io.kubernetes.container.name': name },
      // CRI-O looks a signature policy up by the second name, and makes no container without it.
      image: { image, userSpecifiedImage: image },
      command,
      mounts: [{ hostPath: folder, containerPath: folder }],
      logPath: `${name}.log`,
      // Under SELinux, only this type may write a folder of the host that is not labelled for it.
      linux: { securityContext: { namespaceOptions, selinuxOptions: { type: 'spc_t' } } },
    },
  };
}
