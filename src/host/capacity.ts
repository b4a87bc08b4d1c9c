import { mem } from 'systeminformation/linux/mem';

export async function readMemory(): Promise<Record<'totalBytes' | 'swapBytes' | 'availableBytes', number>> {
  const { total, swaptotal, available } = await mem();
  return { totalBytes: total, swapBytes: swaptotal, availableBytes: available };
}
