// Drives the QEMU machine of scripts/lab from tests.
import { execa } from 'execa';
import { projectPath } from './image.js';
import { LAB_NAME, eventually, getNode } from './lab.js';

export const NAME = `${LAB_NAME}-vm`;
export const WAIT_MS = 900_000;
export const vm = (args, { env, ...options } = {}) =>
  execa(projectPath('scripts/lab/vm'), args, { ...options, env: { LAB_NAME, ...env } });
export const sh = async (command, options) => (await vm(['run', NAME, command], options)).stdout;

export async function untilReady(cp) {
  const bootId = await sh('cat /proc/sys/kernel/random/boot_id');
  const probe = async () => {
    const { conditions, nodeInfo } = (await getNode(cp, NAME)).status;
    return nodeInfo.bootID === bootId && conditions.some(({ type, status }) => type === 'Ready' && status === 'True');
  };
  await eventually('the machine to be Ready', probe, WAIT_MS);
}
