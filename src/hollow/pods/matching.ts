import type { Node } from '../../kube/objects.ts';
import { type PodSpec, type Requirement, servingContainers } from '../../kube/pod-objects.ts';
import type { Taint } from '../../kubelet/taints.ts';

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
  const isListed = value !== undefined && values.includes(value);
  const outcomes: Record<string, boolean> = {
    In: isListed,
    NotIn: !isListed,
    Exists: value !== undefined,
    DoesNotExist: value === undefined,
    Gt: integer(value) > integer(values[0]),
    Lt: integer(value) < integer(values[0]),
  };
  return outcomes[operator] === true;
}

export const tolerates = ({ tolerations = [] }: PodSpec, taint: Taint): boolean =>
  tolerations.some(
    ({ key, operator, value = '', effect }) =>
      (!effect || effect === taint.effect) &&
      (!key || key === taint.key) &&
      (operator === 'Exists' || value === (taint.value ?? '')),
  );

export function sharesHostPort(spec: PodSpec, others: PodSpec[]): boolean {
  const overlap = (a: string, b: string): boolean => a === b || [a, b].includes(ANY_ADDRESS);
  return hostPortsOf(spec).some((wanted) =>
    others.flatMap(hostPortsOf).some(({ port, address }) => port === wanted.port && overlap(address, wanted.address)),
  );
}

const ANY_ADDRESS = '0.0.0.0';

// An ordinary init container has ended by the time that the pod serves, so its ports do not count.
const hostPortsOf = (spec: PodSpec): { port: string; address: string }[] =>
  servingContainers(spec)
    .flatMap(({ ports = [] }) => ports)
    .filter(({ hostPort }) => hostPort)
    .map(({ hostPort, hostIP, protocol = 'TCP' }) => ({
      port: `${protocol}/${hostPort}`,
      address: hostIP || ANY_ADDRESS,
    }));
