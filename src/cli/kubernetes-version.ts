import type { Context } from '../engine/run.ts';
import { enforce, tolerateFailures } from '../health/preflight.ts';
import { detectKubelet } from '../node/detect/kubelet.observe.ts';

/** The version that `init` would make here, which is what a caller of `kubeadm version` wants to know. */
export async function kubernetesVersion({ host, reporter }: Context): Promise<string> {
  const { facts, findings } = await detectKubelet(host, undefined);
  enforce(tolerateFailures(findings), reporter);
  return facts.kubeletVersion.value;
}
