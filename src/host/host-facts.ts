import os from 'node:os';
import { fsSize } from 'systeminformation/linux/fs-size';
import { mem } from 'systeminformation/linux/mem';
import { nixTime } from 'systeminformation/linux/time';

/** systeminformation's osInfo() is left out, since it asks the DNS server for this host's name. */
export async function readHostFacts(): Promise<Record<string, unknown>> {
  const [memory, fileSystems, time] = await Promise.all([mem(), fsSize([]), nixTime()]);
  return { load: os.loadavg(), time, memory, fileSystems };
}
