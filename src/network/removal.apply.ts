import type { Action } from '../engine/actions.ts';
import type { Host } from '../host/host.ts';
import { NETWORK_FILE } from '../support/paths.ts';
import { LEASES_FOLDER } from './cni-config.render.ts';
import { setFirewall } from './firewall.apply.ts';
import { changeEntries, removeTunnel } from './kernel.apply.ts';
import { readKernel } from './kernel.observe.ts';
import { type NetworkRecord, REPORT_FILE, cniConfigPath } from './record.ts';

/** The record goes last, so that a second run finishes the first. The daemon takes away whatever it has put back by then. */
export const removalOf = (host: Host, record: NetworkRecord): Action => ({
  action: 'remove',
  target: 'pod network',
  scope: 'host',
  async perform() {
    await clearNetwork(host, record);
    await host.target.remove(NETWORK_FILE);
  },
});

export async function clearNetwork({ target, exec }: Host, record: NetworkRecord): Promise<void> {
  await target.remove(cniConfigPath(record));
  if ((await readKernel(exec)).tunnel) await removeTunnel(exec);
  await changeEntries(exec, (await readKernel(exec)).entries, []);
  await setFirewall(exec, record, false);
  await target.removeTree(LEASES_FOLDER);
  await target.remove(REPORT_FILE);
}
