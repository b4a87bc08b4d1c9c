import { familyOf } from '../support/address.ts';

export const CNI_PLUGINS = ['ptp', 'host-local', 'portmap'];

/** The addresses that pods have. It is below /run, so a boot frees those of the pods that it has ended. */
export const LEASES_FOLDER = '/run/cni/nodeboot';

/** Each pod gets a link of its own to the host, so the network needs no bridge. */
export function renderCniConfig(ranges: string[], mtu: number): string {
  const ipam = {
    type: 'host-local',
    dataDir: LEASES_FOLDER,
    ranges: ranges.map((subnet) => [{ subnet }]),
    routes: ranges.map((range) => ({ dst: familyOf(range) === 4 ? '0.0.0.0/0' : '::/0' })),
  };
  const plugins = [
    { type: 'ptp', mtu, ipam },
    { type: 'portmap', capabilities: { portMappings: true } },
  ];
  return `${JSON.stringify({ cniVersion: '0.4.0', name: 'nodeboot', plugins }, undefined, 2)}\n`;
}
