import type { Host } from '../../host/host.ts';
import { evictionThreshold } from '../../kubelet/eviction.ts';
import { type Flag, parseFlags } from '../../kubelet/flag.ts';
import type { Fields } from '../../support/data.ts';
import { type Finding, fail } from '../../support/findings.ts';
import { KUBELET_CONFIG } from '../../support/paths.ts';
import { formatSize } from '../../support/text.ts';
import { parseYamlFields } from '../../support/yaml.ts';
import type { Check, CheckContext } from '../inputs.ts';
import { findDiskPressure } from './disk.observe.ts';

const CHECK = 'Eviction';

type Settings = Pick<CheckContext, 'flags' | 'config'>;

export const checkEviction: Check = ({ host, node, configIsFinal, ...next }) =>
  configIsFinal ? checkNewThresholds(host, node.service?.pid, next) : [];

/** Fails if a running kubelet is to get a threshold that the host is past already, so that it would evict every pod. */
export async function checkNewThresholds(host: Host, pid: number | undefined, next: Settings): Promise<Finding[]> {
  const running = pid === undefined ? undefined : await host.system.process(pid);
  if (!running) return [];
  const flags = parseFlags(running.args.map((text) => ({ text, origin: 'the running kubelet' })));
  const present = { flags, config: parseYamlFields((await host.target.read(KUBELET_CONFIG)) ?? '') ?? {} };
  for (const thresholdsOf of [hard, soft]) {
    const before = thresholdsOf(present);
    const after = thresholdsOf(next);
    const pressure = await findPressure(host, after);
    const earlier = pressure.some(Boolean) ? await findPressure(host, before) : [];
    const message = pressure.find((found, index) => found && !earlier[index]);
    if (message)
      return [fail(CHECK, `${message}, as the new settings have it`, 'Choose a threshold that this node is not past.')];
  }
  return [];
}

const hard = (settings: Settings): Settings => settings;

/** A soft threshold does the same after its grace period. */
const soft = ({ flags, config }: Settings): Settings => ({
  flags: flags.flatMap((flag) => (flag.name === 'eviction-soft' ? { ...flag, name: 'eviction-hard' } : [])),
  config: { evictionHard: config.evictionSoft ?? {} },
});

/** Of the disks, and of the memory. */
async function findPressure(host: Host, { flags, config }: Settings): Promise<(string | undefined)[]> {
  const [ofDisk] = await findDiskPressure(host.files, flags, config);
  return [ofDisk?.message, findMemoryPressure(await host.system.memory(), flags, config)];
}

export function findMemoryPressure(
  { totalBytes, availableBytes }: Awaited<ReturnType<Host['system']['memory']>>,
  flags: Flag[],
  config: Fields,
): string | undefined {
  const { text, least } = evictionThreshold('memory.available', totalBytes, flags, config);
  if (!(availableBytes < least)) return undefined;
  return `The memory has ${formatSize(availableBytes)} of ${formatSize(totalBytes)} available, and the kubelet evicts pods at memory.available<${text}`;
}
