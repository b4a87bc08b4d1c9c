// `init` or `join` with a new address, on a control plane that has lost its old one.
import type { Config } from '../config/config.ts';
import { continuesAfterMove, moveMode } from '../config/mode.ts';
import { endpointInConfig } from '../control-plane/api-endpoint.observe.ts';
import { followHint, planPublishedAddress } from '../control-plane/published-address.observe.ts';
import type { Mode } from '../engine/mode.ts';
import type { Resource } from '../engine/resource.ts';
import type { Run } from '../engine/run.ts';
import type { Session } from '../engine/session.ts';
import { withExplainingEngine } from '../health/explaining-engine.ts';
import { hasAddress } from '../host/addresses.ts';
import { find } from '../kube/api.ts';
import { type ConfigMap, configMapPath } from '../kube/objects.ts';
import { CLUSTER_SETTINGS, configMap } from '../manifests/config-maps.render.ts';
import { moveText } from '../manifests/moved-address.ts';
import { endpointOfPod } from '../manifests/read-pod.ts';
import { resource } from '../registry/kinds.ts';
import { adminClient } from '../state/admin.ts';
import { readPod } from '../state/pods.observe.ts';
import { readState } from '../state/state.ts';
import { isUnspecified, sameAddress } from '../support/address.ts';
import { hasLocalBalancer } from '../support/balancer-address.ts';
import { KUBELET_KUBECONFIG } from '../support/paths.ts';
import { retry } from '../support/waiting.ts';
import { observeMove } from './move.observe.ts';
import { type ObservedMove, moveRecord, moveResources } from './move.render.ts';
import { type MoveRecord, readMove } from './record.ts';

const OPTION = '--apiserver-advertise-address';

/** Says whether that is all of the command. One that names nothing but the address leaves the node's other options as they are. */
export async function moveControlPlane(run: Run, config: Config, mode: Mode): Promise<boolean> {
  const to = endpointInConfig(config)?.advertiseAddress;
  if (!to || isUnspecified(to)) return false;
  const given = config.layers.filter(({ keptIn }) => !keptIn).map((layer) => layer.locate([]));
  const isAll =
    given.includes(OPTION) &&
    given.every((name) => [OPTION, '--control-plane', '--timeout', '--dry-run'].includes(name));
  const move = await findMove(run, to);
  if (!move) return false;
  if (move.isDone) return ((run.result.nodeName = (await readState(run.host.target))?.nodeName), isAll);

  await withExplainingEngine(run, moveMode(mode, `${OPTION} ${to}`), async (session) => {
    const observed = await observeMove(session, move);
    session.reporter.step(`Moving this control plane from ${move.from.join(' and ')} to ${to}`);
    await session.converge(moveResources(observed));
    // They can be read only once the API server runs, so a dry run cannot list them.
    const perform = (): Promise<void> => moveObjects(session, observed);
    await session.perform([{ action: 'update', target: "the cluster's objects", hidden: true, perform }]);
  });
  const stale = config.layers.find(
    ({ isOption, data }) => !isOption && moveText(JSON.stringify(data), move) !== JSON.stringify(data),
  );
  if (stale) run.reporter.warn(`${stale.locate([])} still has the old address. Put ${to} in its place.`, 'MANUAL_STEP');
  return isAll || !continuesAfterMove(mode);
}

/** The move that is to be made or finished, or the one that has brought this control plane here. */
async function findMove({ host }: Run, to: string): Promise<MoveRecord | undefined> {
  const { address: present } = endpointOfPod(await readPod(host.target, 'kube-apiserver'));
  if (!present || !(await host.target.stat(KUBELET_KUBECONFIG))) return undefined;
  const last = await readMove(host.target);
  const begun = last && !last.isDone ? [...last.from, last.to] : [];
  if (begun.length === 0 && sameAddress(present, to)) return last && sameAddress(last.to, to) ? last : undefined;
  if (begun.length === 0 && hasAddress(host.system, present)) return undefined;
  const from = [...new Set([...begun, present])].filter((address) => !sameAddress(address, to));
  return { version: 1, from, to, isDone: false };
}

async function moveObjects(session: Session, { move, server, members, subject }: ObservedMove): Promise<void> {
  const api = await adminClient(session);
  const [settings, published] = await retry(session, async () => {
    const stored = await find<ConfigMap>(api, configMapPath('kube-system', 'kubeadm-config'), session.signal);
    const serverAfter = (other: string): string => moveText(other, move);
    return [
      stored?.data?.ClusterConfiguration ?? '',
      await planPublishedAddress(api, serverAfter, session.signal),
    ] as const;
  });
  const [from, object] = [settings, moveText(settings, move)].map((text) =>
    configMap('kubeadm-config', { ClusterConfiguration: text }),
  );
  const objects: Resource[] = [resource('api-object', CLUSTER_SETTINGS, { from, object: object! }), ...published];
  await session.converge(objects);
  await session.converge([moveRecord({ ...move, isDone: true })]);
  if (published.length > 0 || (hasLocalBalancer(subject.record?.cluster) && members.length === 0))
    session.reporter.warn(
      `The other nodes still look for the cluster at ${move.from[0]}. If it has any, ${followHint(server)}.`,
      'MANUAL_STEP',
    );
}
