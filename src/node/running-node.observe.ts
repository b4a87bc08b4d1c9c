import type { ServiceStatus } from '../host/init-system.ts';
import type { KubeletSettings } from './inputs.ts';
import type { Run } from '../engine/run.ts';
import { type ExistingNode, readWrittenFlags } from '../state/existing-node.observe.ts';
import { DEFAULT_CRI_SOCKET, KUBELET_CONFIG } from '../support/paths.ts';
import { parseYamlFields } from '../support/yaml.ts';
import { kubeletService } from './detect/host.observe.ts';

export interface RunningNode extends Pick<KubeletSettings, 'flags' | 'config'> {
  status: ServiceStatus;
  certificatesDir: string;
  socket: string;
}

/** A node as its files have it, for a command that renders none of them. Undefined without an init system. */
export async function readRunningNode(
  run: Run,
  node: ExistingNode,
  certificatesDir: string,
): Promise<RunningNode | undefined> {
  const [status, flags] = await Promise.all([kubeletService(run), readWrittenFlags(run.host.target)]);
  const config = parseYamlFields((await run.host.target.read(KUBELET_CONFIG)) ?? '') ?? {};
  return status && { status, flags, config, certificatesDir, socket: node.criSocket ?? DEFAULT_CRI_SOCKET };
}
