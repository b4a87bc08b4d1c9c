// The calls of systeminformation that read what the kubelet does, and start no program.
import { cpuTopology } from 'systeminformation/linux/cpu-topology';
import { mem } from 'systeminformation/linux/mem';

export async function readMemory(): Promise<Record<'totalBytes' | 'swapBytes' | 'availableBytes', number>> {
  const { total, swaptotal, available } = await mem();
  return { totalBytes: total, swapBytes: swaptotal, availableBytes: available };
}

/** The logical processors that are online. None where there is no /proc, as in a chroot. */
export const countCpus = async (): Promise<number> => (await cpuTopology()).length;
