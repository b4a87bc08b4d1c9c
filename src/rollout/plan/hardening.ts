import { isControlPlane } from '../../kube/objects.ts';
import { argOf } from '../../manifests/cluster.ts';
import { KUBELET_CA_FLAG, isHardened } from '../../manifests/hardening.ts';
import { type Finding, fail, fatal } from '../../support/findings.ts';
import { someOf } from '../../support/text.ts';
import { clusterAfter } from '../../upgrade/settings-change.ts';
import { announcementOf } from '../node-labels.ts';
import { isRealNode, nameOf } from '../nodes.observe.ts';
import { findObstacle } from '../rotation/nodes.ts';
import type { Plan } from './plan.observe.ts';

/** For a rollout that hardens a cluster, or has its API servers begin to check the kubelets. */
export function checkHardening({ rollout, stored: { cluster }, all }: Plan): Finding[] {
  const next = clusterAfter(rollout.change, cluster);
  if (!isHardened(next)) return [];
  if (!isHardened(cluster))
    return all.filter(isControlPlane).flatMap((node) => {
      const obstacle = findObstacle(node);
      return obstacle
        ? fatal(
            'RolloutNodes',
            `Every control plane must take part, and ${nameOf(node)} cannot: ${obstacle}`,
            'Fix that first.',
          )
        : [];
    });
  const begins = argOf(next.apiServer, KUBELET_CA_FLAG) && !argOf(cluster.apiServer, KUBELET_CA_FLAG);
  const unsigned = all.filter((node) => begins && isRealNode(node) && !announcementOf(node)?.isSigned).map(nameOf);
  if (unsigned.length === 0) return [];
  return [
    fail(
      'ServingCertificates',
      `The API servers do not check the kubelets yet, since 'kubectl logs' would fail for those that have shown no signed certificate: ${someOf(unsigned)}`,
      "Start their daemons, see 'kubectl get csr', and run the same command again.",
    ),
  ];
}
