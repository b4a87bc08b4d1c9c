// Takes the approval of joins from the controller manager, and gives it back. Its binding stays, with no subjects.
import { basename, dirname } from 'node:path';
import type { Run } from '../engine/run.ts';
import { type Api, allowStatus, find, retryOnStatus } from '../kube/api.ts';
import { follow } from '../kube/follow.ts';
import { applyObject } from '../kube/objects.apply.ts';
import { collectionPath, nodePath, objectPath, renewedLease } from '../kube/objects.ts';
import { APPROVERS_ANNOTATION, autoApproval, nodeLeaseAccess } from '../manifests/rbac.render.ts';
import type { ApiObject } from '../support/object.ts';
import { APPROVER_FILE } from '../support/paths.ts';
import { retry, withAbort } from '../support/waiting.ts';
import { PRESENCE_LEASE, PRESENCE_SECONDS, approversOf, isOpen, readBinding } from './auto-approval.observe.ts';

export const isApprover = (binding: ApiObject | undefined, name: string): boolean =>
  !isOpen(binding) && approversOf(binding).includes(name);

export async function becomeApprover(run: Run, api: Api, name: string): Promise<void> {
  const { target } = run.host;
  await setApprovers(run, api, (names) => Promise.resolve([...new Set([...names, name])].sort()));
  if (!(await target.stat(APPROVER_FILE))) await target.write(APPROVER_FILE, '', 0o600);
  for (const object of nodeLeaseAccess()) await applyObject(api, object, run);
  await retry(run, () => showPresence(api, name, run.signal));
}

/** Only for a host that has APPROVER_FILE. A replacement that merely lacks the setting must open nothing. */
export async function stopApproving(run: Run, api: Api, name: string): Promise<void> {
  const others = await setApprovers(run, api, async (names) => {
    const nodes = await Promise.all(names.map((other) => find(api, nodePath(other), run.signal)));
    return names.filter((other, index) => other !== name && nodes[index]);
  });
  await run.host.target.remove(APPROVER_FILE);
  const who = others.length > 0 ? `the daemons of ${others.join(', ')}` : 'the controller manager';
  run.reporter.step(`Joins are now approved by ${who}`);
}

/** Ends as soon as the binding is deleted or rewritten, as by kubeadm's upgrade. */
export function whileApprover(run: Run, api: Api, name: string): Promise<void> {
  const binding = autoApproval();
  const path = `${collectionPath(binding)}?fieldSelector=${encodeURIComponent(`metadata.name=${binding.metadata.name}`)}`;
  return withAbort(run.signal, (signal, end) => {
    const check = (live?: ApiObject): void => void (isApprover(live, name) || end(undefined));
    return follow<ApiObject>(api, { path }, { replace: ([live]) => check(live), update: check, remove: end }, signal);
  });
}

export async function showPresence(api: Api, name: string, signal: AbortSignal): Promise<void> {
  const body = renewedLease({ name: basename(PRESENCE_LEASE) }, name, PRESENCE_SECONDS);
  if (await api.call<object>('PATCH', PRESENCE_LEASE, { body, signal }).catch(allowStatus(404))) return;
  await api.call('POST', dirname(PRESENCE_LEASE), { body, signal }).catch(allowStatus(404, 409));
}

/** With no approver left, the binding is kubeadm's again. */
function setApprovers(run: Run, api: Api, change: (names: string[]) => Promise<string[]>): Promise<string[]> {
  const { signal } = run;
  return retry(run, async () => {
    const live = await readBinding(api, signal);
    const before = approversOf(live);
    const names = await change(before);
    if (String(names) === String(before) && !(names.length > 0 && isOpen(live))) return names;
    const usual = autoApproval();
    const annotations = { [APPROVERS_ANNOTATION]: names.join(',') || null };
    const metadata = { ...usual.metadata, annotations, resourceVersion: live?.metadata.resourceVersion };
    const body = { ...usual, metadata, ...(names.length > 0 && { subjects: [] }) };
    const path = live ? objectPath(usual) : collectionPath(usual);
    await api.call(live ? 'PATCH' : 'POST', path, { body, signal }).catch(retryOnStatus([404, 409]));
    return names;
  });
}
