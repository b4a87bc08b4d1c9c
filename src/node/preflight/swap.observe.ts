import { effectiveSwitch } from '../../kubelet/configuration.render.ts';
import { type Finding, fail, pass, unknown, warn } from '../../support/findings.ts';
import type { CheckContext } from '../inputs.ts';

const CHECK = 'Swap';
const ALLOW = 'or allow swap with failSwapOn: false in a KubeletConfiguration.';

export async function checkSwap({ host, flags, config, configIsFinal }: CheckContext): Promise<Finding[]> {
  const failSwapOn = effectiveSwitch('fail-swap-on', flags, config);
  if (failSwapOn === false) return [pass(CHECK, 'The kubelet is set to allow swap')];

  // The kubelet goes by this file too.
  const devices = ((await host.files.read('/proc/swaps')) ?? '').trim().split('\n').slice(1);
  if (devices.length > 0) {
    const message = `Swap is on (${devices.map((line) => line.split(/\s/)[0]).join(', ')}), and the kubelet exits when it is`;
    const hint = `Run 'swapoff -a' and take swap out of /etc/fstab, ${ALLOW}`;
    if (configIsFinal || failSwapOn) return [fail(CHECK, message, hint)];
    return [unknown(CHECK, `${message}, unless the cluster's config allows it`, hint)];
  }

  const fstab = ((await host.files.read('/etc/fstab')) ?? '').split('\n').map((line) => line.trim().split(/\s+/));
  const index = fstab.findIndex(
    ([device, , type, options]) => !device?.startsWith('#') && type === 'swap' && !options?.includes('noauto'),
  );
  if (index < 0) return [pass(CHECK, 'Swap is off')];
  const message = `Swap is off, but /etc/fstab:${index + 1} turns it on at the next boot`;
  return [warn(CHECK, message, `Remove that line, ${ALLOW}`)];
}
