import { clientOf } from '../engine/run.ts';
import { type Observation, type Probing, ask, failing, healthy } from '../health/probe.ts';
import { find } from '../kube/api.ts';
import { Forbidden, confirmingRefusals } from '../kube/forbidden.ts';
import { objectPath } from '../kube/objects.ts';
import { OWN_CLIENT, certificatePath } from '../manifests/pki-plan.ts';
import { ADMINS_GROUP, ownBinding } from '../manifests/rbac.render.ts';
import { adminClient, kubeconfigAccess, localApiServer } from '../state/admin.ts';
import { NodebootError, allow } from '../support/errors.ts';
import { ADMIN_KUBECONFIG, SUPER_ADMIN_KUBECONFIG } from '../support/paths.ts';

// Only an administrator may read it. If it is absent, the rights come from another binding.
const BINDING = `/apis/rbac.authorization.k8s.io/v1/clusterrolebindings/${ADMINS_GROUP}`;

/** Whether admin.conf has its rights, which come from a binding that can be deleted. Other probes tell of other failures. */
export async function probeRights(probing: Probing): Promise<Observation[]> {
  const { target } = probing.host;
  const server = await localApiServer(target);
  const admin = await kubeconfigAccess(target, ADMIN_KUBECONFIG).catch(
    allow((error) => error instanceof NodebootError),
  );
  // A probe runs no credential plugin.
  if (!server || !admin || admin.plugin) return [];
  const api = confirmingRefusals(clientOf(probing, { ...admin, server, direct: true }));
  const { error } = await ask(probing, ({ signal }) => find(api, BINDING, signal), 0.9);
  if (!(error instanceof Forbidden)) return error ? [] : [healthy("admin.conf has an administrator's rights")];
  if (await hasOwnRights(probing)) return [healthy("admin.conf's rights are withdrawn, and nodeboot has its own")];

  const bind = `create clusterrolebinding ${ADMINS_GROUP} --clusterrole cluster-admin --group ${ADMINS_GROUP}`;
  const first = (await target.stat(SUPER_ADMIN_KUBECONFIG)) ? '' : 'nodeboot init phase kubeconfig super-admin && ';
  return [
    failing(
      `admin.conf has lost its rights: the ClusterRoleBinding ${ADMINS_GROUP} is gone or changed`,
      `If it is there, delete it first with the same kubeconfig. Run: ${first}kubectl --kubeconfig ${SUPER_ADMIN_KUBECONFIG} ${bind}`,
    ),
  ];
}

async function hasOwnRights(probing: Probing): Promise<boolean> {
  const { target } = probing.host;
  const read = async ({ signal }: Probing): Promise<unknown> =>
    find(await adminClient(probing), objectPath(ownBinding()), signal);
  const path = certificatePath(OWN_CLIENT, probing.subject.certificatesDir);
  return !!(await target.stat(path)) && !!(await ask(probing, read, 0.9)).value;
}
