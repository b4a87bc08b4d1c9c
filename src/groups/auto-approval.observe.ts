// Who approves the requests of bootstrap tokens: the controller manager, or the control planes that its binding names.
import { type Api, find } from '../kube/api.ts';
import { leasePath, objectPath } from '../kube/objects.ts';
import { splitList } from '../kubelet/flag.ts';
import { APPROVERS_ANNOTATION, autoApproval } from '../manifests/rbac.render.ts';
import { digString } from '../support/data.ts';
import type { ApiObject } from '../support/object.ts';

/** Every approver renews it, so that `status` can tell whether there is one. It is no lock. */
export const PRESENCE_LEASE = leasePath('nodeboot-join-approvers', 'kube-system');
export const PRESENCE_SECONDS = 60;

export const readBinding = (api: Api, signal: AbortSignal): Promise<ApiObject | undefined> =>
  find(api, objectPath(autoApproval()), signal);

/** The control planes that have `daemon.approveJoins`. */
export const approversOf = (binding: ApiObject | undefined): string[] =>
  splitList(digString(binding, 'metadata', 'annotations', APPROVERS_ANNOTATION) ?? '');

export const isOpen = (binding: ApiObject | undefined): boolean =>
  Array.isArray(binding?.subjects) && binding.subjects.length > 0;
