import type { Taint } from '../../kubelet/taints.ts';
import type { Node } from '../../kube/objects.ts';
import { type PodSpec, type Requirement, allContainers, isSidecar } from '../../kube/pod-objects.ts';

/** Whether the node satisfies the pod's selector and its required node affinity. */
export function matchesNode({ nodeSelector = {}, affinity }: PodSpec, { metadata }: Node): boolean {
  const labels = new Map(Object.entries(metadata.labels ?? {}));
  if (Object.entries(nodeSelector).some(([key, value]) => labels.get(key) !== value)) return false;
  const terms = affinity?.nodeAffinity?.requiredDuringSchedulingIgnoredDuringExecution?.nodeSelectorTerms;
  return (
    terms?.some(
      ({ matchExpressions = [], matchFields = [] }) =>
        matchExpressions.length + matchFields.length > 0 &&
        matchExpressions.every((requirement) => meets(requirement, labels.get(requirement.key))) &&
        matchFields.every((requirement) => meets(requirement, metadata.name)),
    ) ?? true
  );
}

function meets({ operator, values = [] }: Requirement, value: string | undefined): boolean {
  const integer = (text = ''): number => (/^[-+]?\d+$/.test(text) ? Number(text) : NaN);
  switch (operator) {
    case 'In':
      return value !== undefined && values.includes(value);
    case 'NotIn':
      return value === undefined || !values.includes(value);
    case 'Exists':
      return value !== undefined;
    case 'DoesNotExist':
      return value === undefined;
    case 'Gt':
      return integer(value) > integer(values[0]);
    case 'Lt':
      return integer(value) < integer(values[0]);
    default:
      return false;
  }
}

export const tolerates = ({ tolerations = [] }: PodSpec, taint: Taint): boolean =>
  tolerations.some(
    ({ key, operator, value = '', effect }) =>
      (!effect || effect === taint.effect) &&
      (!key || key === taint.key) &&
      (operator === 'Exists' || value === (taint.value ?? '')),
  );

export function sharesHostPort(spec: PodSpec, others: PodSpec[]): boolean {
  return hostPortsOf(spec).some((wanted) =>
    others
      .flatMap(hostPortsOf)
      .some(
        ({ port, address }) =>
          port === wanted.port && (address === wanted.address || [address, wanted.address].includes(ANY_ADDRESS)),
      ),
  );
}

const ANY_ADDRESS = '0.0.0.0';

// An ordinary init container has ended by the time that the pod serves, so its ports do not count.
const hostPortsOf = (spec: PodSpec): { port: string; address: string }[] =>
  allContainers(spec)
    .filter((container) => spec.containers.includes(container) || isSidecar(spec, container))
    .flatMap(({ ports = [] }) => ports)
    .filter(({ hostPort }) => hostPort)
    .map(({ hostPort, hostIP, protocol = 'TCP' }) => ({
      port: `${protocol}/${hostPort}`,
      address: hostIP || ANY_ADDRESS,
    }));
