import { isApiServer } from '../control-plane/shared-endpoint.observe.ts';
import { type Observation, type Probing, ask, failing } from '../health/probe.ts';
import { hasAddress } from '../host/addresses.ts';
import { endpointOfPod, flagOfPod } from '../manifests/read-pod.ts';
import { detectAdvertiseAddress } from '../node/detect/advertise-address.observe.ts';
import { localApiServer } from '../state/admin.ts';
import { familyOf } from '../support/address.ts';
import { MOVE_FILE } from '../support/paths.ts';
import { readMove } from './record.ts';

/** Reports only a control plane that has lost its address, or has not finished its move. */
export async function probeAddress(probing: Probing): Promise<Observation[]> {
  const { host } = probing;
  const { pods, state, identity, nodeName } = probing.subject;
  const { address } = endpointOfPod(pods['kube-apiserver']);
  const command = (to: string): string => `nodeboot ${state?.command ?? 'init'} --apiserver-advertise-address ${to}`;
  const move = await readMove(host.target);
  if (move && !move.isDone && hasAddress(host.system, move.to))
    return [
      failing(`This control plane's move to ${move.to} is not finished`, `Finish it: ${command(move.to)}`, {
        watch: [MOVE_FILE],
        isTransient: true,
      }),
    ];
  if (!address || hasAddress(host.system, address)) return [];
  // The address may be that of a NAT, if the API server answers there.
  const server = await localApiServer(host.target);
  const isForwarded =
    server &&
    (
      await ask(
        probing,
        (run) => isApiServer(run, { server, ca: identity?.access.ca, serverName: nodeName, direct: true }),
        0.5,
      )
    ).value;
  if (isForwarded && !flagOfPod(pods.etcd, 'listen-peer-urls')?.includes(address)) return [];
  const found = (await detectAdvertiseAddress(host, familyOf(address)))?.value;
  return [
    failing(
      `This control plane was at ${address}, and the host's address has changed${found ? ` to ${found}` : ''}`,
      `Give the host that address back, or move the control plane with its data: ${command(found ?? 'NEW')}`,
    ),
  ];
}
