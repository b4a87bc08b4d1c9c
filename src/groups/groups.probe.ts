import { readKeptKey, readShared, readUpload } from '../cluster/uploaded-certs.ts';
import { guardsJoins } from '../config/group-spec.ts';
import { type Observation, type Probing, ask, failing, healthy, warning } from '../health/probe.ts';
import { allowStatus } from '../kube/api.ts';
import type { Lease } from '../kube/objects.ts';
import { AUTO_APPROVAL_BINDING } from '../manifests/rbac.render.ts';
import { adminAccess, adminClient } from '../state/admin.ts';
import { excerpt } from '../support/text.ts';
import { PRESENCE_LEASE, PRESENCE_SECONDS, approversOf, isOpen, readBinding } from './auto-approval.observe.ts';

/** Whether a new machine could join with nobody's help. Other probes tell of an API server that does not answer. */
export async function probeGroups(probing: Probing): Promise<Observation[]> {
  const look = async (asking: Probing): Promise<Observation[]> =>
    // A probe runs no credential plugin.
    (await adminAccess(asking.host.target)).plugin ? [] : [...(await approval(asking)), ...(await upload(asking))];
  return (await ask(probing, look, 0.9)).value ?? [];
}

async function approval(probing: Probing): Promise<Observation[]> {
  const { signal, subject } = probing;
  const api = await adminClient(probing);
  const binding = await readBinding(api, signal);
  const approvers = excerpt(approversOf(binding).join(', '));
  const { daemon = {} } = subject.state?.inputs.NodebootConfiguration ?? {};
  const isGuarded = subject.record && guardsJoins(daemon, subject.record.cluster);
  if (isOpen(binding) && isGuarded) {
    const observed = `A token gets any node's certificate in spite of ${daemon.approveJoins ? 'daemon.approveJoins' : 'the hardening'}: ${AUTO_APPROVAL_BINDING} has subjects`;
    return [failing(observed, `${subject.runAgain}, or start the daemon.`, { isTransient: true })];
  }
  if (isOpen(binding) || !approvers) return [];

  let now = Date.now();
  const onDate = (time: number): void => void (now = time);
  const lease = await api.call<Lease>('GET', PRESENCE_LEASE, { signal, onDate }).catch(allowStatus(404));
  if (now - Date.parse(lease?.spec?.renewTime ?? '') < PRESENCE_SECONDS * 1000)
    return [healthy(`Joins are approved by ${approvers}`)];
  return [
    failing(
      `Nobody approves joins, so no worker can join: no daemon of ${approvers} is at work`,
      isGuarded
        ? 'This passes within a minute of a restore or a restart. Otherwise, start the daemon here.'
        : `Start the daemon there, or give this control plane daemon.approveJoins. To let every token in again: kubectl delete clusterrolebinding ${AUTO_APPROVAL_BINDING} && nodeboot init phase bootstrap-token`,
      { isTransient: true },
    ),
  ];
}

async function upload(probing: Probing): Promise<Observation[]> {
  const { host, signal, subject } = probing;
  const cluster = subject.record?.cluster;
  const key = cluster && (await readKeptKey(host.target, cluster));
  if (!cluster || !key) return [];
  const files = await readShared(host.target, cluster);
  if (!(await readUpload(await adminClient(probing), files, key, signal)).isForeign) return [];
  return [
    warning(
      'The certificates are uploaded under another key than the one that this control plane keeps',
      "A replacement needs the upload's key. On each control plane: nodeboot init phase upload-certs --upload-certs --certificate-key KEY",
    ),
  ];
}
