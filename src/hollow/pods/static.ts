import { createHash } from 'node:crypto';
import * as z from 'zod';
import type { Pod } from '../../kube/pod-objects.ts';
import { isDnsName } from '../../kubelet/node-name.ts';
import { amountOf } from '../../kubelet/quantity.ts';
import { NodebootError } from '../../support/errors.ts';
import { parseYamlFields } from '../../support/yaml.ts';

/** Makes the static pod that a manifest stands for on one node. */
export type StaticPod = (nodeName: string) => Pod;

const quantities = z
  .record(
    z.string(),
    z.coerce.string().refine((text) => amountOf('', text) >= 0, 'expected a quantity such as 100m or 1Gi'),
  )
  .optional();
const resources = z.looseObject({ requests: quantities, limits: quantities }).optional();
const name = z.string().refine(isDnsName, 'expected a DNS name');
const strings = z.record(z.string(), z.string()).optional();
const listOf = <T extends z.ZodRawShape>(shape: T) => z.array(z.looseObject(shape)).optional();
const requirements = listOf({ key: z.string(), operator: z.string(), values: z.array(z.string()).optional() });

const nodeSelector = z.looseObject({
  nodeSelectorTerms: z.array(z.looseObject({ matchExpressions: requirements, matchFields: requirements })),
});
const nodeAffinity = z.looseObject({ requiredDuringSchedulingIgnoredDuringExecution: nodeSelector.optional() });

const container = z.looseObject({
  name,
  image: z.string(),
  ports: listOf({ containerPort: z.int(), hostPort: z.int().optional() }),
  resizePolicy: listOf({ resourceName: z.string(), restartPolicy: z.string() }),
  resources,
});

// What a hollow node reads. The API server validates the rest when the mirror pod is made.
const manifest = z.looseObject({
  apiVersion: z.literal('v1'),
  kind: z.literal('Pod'),
  metadata: z.looseObject({ name, namespace: name.default('default'), labels: strings, annotations: strings }),
  spec: z.looseObject({
    containers: z.array(container).min(1),
    initContainers: z.array(container).optional(),
    restartPolicy: z.enum(['Always', 'OnFailure', 'Never']).optional(),
    activeDeadlineSeconds: z.int().positive().optional(),
    terminationGracePeriodSeconds: z.int().nonnegative().optional(),
    hostNetwork: z.boolean().optional(),
    nodeSelector: strings,
    overhead: quantities,
    resources,
    tolerations: listOf({}),
    readinessGates: listOf({ conditionType: z.string() }),
    affinity: z.looseObject({ nodeAffinity: nodeAffinity.optional() }).optional(),
  }),
});

export function parseStaticPod(text: string, path: string): StaticPod {
  const parsed = manifest.safeParse(parseYamlFields(text));
  if (!parsed.success) {
    const [{ path: field = [], message = '' } = {}] = parsed.error.issues;
    throw new NodebootError(
      'CONFIG_INVALID',
      `${path} is not a pod manifest: ${field.length > 0 ? `${field.join('.')}: ${message}` : 'expected one YAML mapping'}`,
      'Fix the file, or begin its name with a dot to have it skipped.',
    );
  }
  const { metadata, spec } = parsed.data;
  // The defaults that the API server would have filled in, and that admission depends on.
  for (const { resources, ports = [] } of [...(spec.initContainers ?? []), ...spec.containers]) {
    if (resources?.limits) resources.requests = { ...resources.limits, ...resources.requests };
    if (spec.hostNetwork) for (const port of ports) port.hostPort ||= port.containerPort;
  }
  const tolerations = [...(spec.tolerations ?? []), { operator: 'Exists', effect: 'NoExecute' }];
  const content = JSON.stringify(parsed.data);

  return (nodeName) => {
    const uid = createHash('sha256').update(`${nodeName}\n${content}`).digest('hex').slice(0, 32);
    return {
      metadata: {
        name: `${metadata.name}-${nodeName}`,
        namespace: metadata.namespace,
        uid,
        labels: metadata.labels,
        annotations: {
          ...metadata.annotations,
          'kubernetes.io/config.source': 'file',
          'kubernetes.io/config.hash': uid,
        },
      },
      spec: { ...spec, nodeName, tolerations },
    };
  };
}
