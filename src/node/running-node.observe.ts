import type { Run } from '../engine/run.ts';
import type { ServiceStatus } from '../host/init-system.ts';
import type { ExistingNode } from '../state/existing-node.observe.ts';
import { DEFAULT_CRI_SOCKET } from '../support/paths.ts';
import { kubeletService } from './detect/host.observe.ts';

export interface RunningNode extends Pick<ExistingNode, 'flags' | 'config'> {
  status: ServiceStatus;
  certificatesDir: string;
  socket: string;
}

/** A node as its files have it, for a command that renders none of them. Undefined without an init system. */
export async function readRunningNode(
  run: Run,
  { flags, config, criSocket }: ExistingNode,
  certificatesDir: string,
): Promise<RunningNode | undefined> {
  const status = await kubeletService(run);
  return status && { status, flags, config, certificatesDir, socket: criSocket ?? DEFAULT_CRI_SOCKET };
}
