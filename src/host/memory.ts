import { mem } from 'systeminformation/linux/mem';

export async function readMemory(): Promise<{ totalBytes: number; swapBytes: number }> {
  const { total, swaptotal } = await mem();
  return { totalBytes: total, swapBytes: swaptotal };
}
