import { type AdminResource, askCluster } from '../cluster/admin-api.ts';
import type { Kind } from '../engine/resource.ts';
import { autoApproval } from '../manifests/rbac.render.ts';
import { adminClient } from '../state/admin.ts';
import { objectName } from '../support/object.ts';
import { APPROVER_FILE } from '../support/paths.ts';
import { becomeApprover, isApprover, stopApproving } from './auto-approval.apply.ts';
import { readBinding } from './auto-approval.observe.ts';

/** Whether this control plane is among those that approve joins in place of the controller manager. */
export interface JoinApproval extends AdminResource {
  name: string;
  approves: boolean;
}

export const kind: Kind<JoinApproval> = {
  scope: 'cluster',
  async compare({ name, approves, kubeconfig }, view) {
    const hasApproved = await view.host.target.stat(APPROVER_FILE);
    const asked = approves && hasApproved && (await askCluster(view, adminClient(view, kubeconfig), readBinding));
    const isSo = approves ? asked && isApprover(asked.answer, name) : !hasApproved;
    const note = `${name} ${approves ? 'approves' : 'no longer approves'} joins`;
    return isSo ? [] : [{ action: 'update', target: objectName(autoApproval()), note }];
  },
  async apply({ name, approves, kubeconfig }, _, step) {
    await (approves ? becomeApprover : stopApproving)(step, await adminClient(step, kubeconfig), name);
  },
};
