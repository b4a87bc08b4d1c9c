import { basename } from 'node:path';
import { type Fields, isFields, mergeFields } from '../support/data.ts';
import { NodebootError, messageOf } from '../support/errors.ts';
import { applyJsonPatch } from './json-patch.ts';
import { COMPONENTS } from './static-pod.render.ts';
import { strategicMerge } from './strategic-merge.ts';

const OTHER_TARGETS = ['kubeletconfiguration', 'corednsdeployment', 'kubeproxydaemonset'] as const;
export const PATCH_TARGETS = [...COMPONENTS, ...OTHER_TARGETS];
export type PatchTarget = (typeof PATCH_TARGETS)[number];

/** One document of a file in the --patches folder. */
export interface Patch {
  file: string;
  target: PatchTarget;
  type: string;
  document: unknown;
  /** The whole file, of which the node keeps a copy. */
  text?: string;
}

/** What a file called TARGET[SUFFIX][+TYPE].EXTENSION patches, and how; undefined for a file of any other name. */
export function classifyPatch(file: string): Omit<Patch, 'document'> | undefined {
  const [, stem = '', type = 'strategic'] = /^([^+]*)(?:\+(.*))?\.(?:yaml|json)$/.exec(basename(file)) ?? [];
  const target = PATCH_TARGETS.find((name) => stem.startsWith(name));
  if (!target) return undefined;
  if (!['strategic', 'merge', 'json'].includes(type)) {
    const hint = 'After the plus sign, put strategic, merge or json.';
    throw new NodebootError('CONFIG_INVALID', `${file} names the unknown patch type "${type}"`, hint);
  }
  return { file, target, type };
}

export const applyPatches = <T extends Fields>(object: T, target: PatchTarget, patches: Patch[]): T =>
  patches.filter((patch) => patch.target === target).reduce<Fields>(applyOne, object) as T;

function applyOne(object: Fields, { file, target, type, document }: Patch): Fields {
  try {
    if (type === 'json') return applyJsonPatch(object, document, blanksOf(target));
    if (!isFields(document)) throw new Error(`a ${type} patch is a mapping; name a list of operations NAME+json.yaml`);
    return type === 'merge' ? mergeFields(object, document) : strategicMerge(object, document);
  } catch (error) {
    const hint = 'Run with --dry-run --diff and without the patch to see what it is applied to.';
    throw new NodebootError('CONFIG_INVALID', `${file} does not apply to ${target}: ${messageOf(error)}`, hint);
  }
}

const POD_TEMPLATE = { metadata: { creationTimestamp: null }, spec: { containers: [{ resources: {} }] } };
const LOG_OPTIONS = { json: { infoBufferSize: '0' }, text: { infoBufferSize: '0' } };
const KUBELET_DURATIONS = `cpuManagerReconcilePeriod evictionPressureTransitionPeriod fileCheckFrequency httpCheckFrequency
  imageMaximumGCAge imageMinimumGCAge nodeStatusReportFrequency nodeStatusUpdateFrequency runtimeRequestTimeout
  shutdownGracePeriod shutdownGracePeriodCriticalPods streamingConnectionIdleTimeout syncFrequency volumeStatsAggPeriod`;

/** The empty fields that kubeadm's object has and nodeboot's lacks, which a JSON patch may count on. */
function blanksOf(target: PatchTarget): Fields {
  if (target !== 'kubeletconfiguration') {
    const spec = OTHER_TARGETS.some((name) => name === target) ? { template: POD_TEMPLATE } : {};
    return { metadata: { creationTimestamp: null }, spec, status: {} };
  }
  return {
    ...Object.fromEntries(KUBELET_DURATIONS.split(/\s+/).map((field) => [field, '0s'])),
    authentication: { webhook: { cacheTTL: '0s' } },
    authorization: { webhook: { cacheAuthorizedTTL: '0s', cacheUnauthorizedTTL: '0s' } },
    containerRuntimeEndpoint: '',
    crashLoopBackOff: {},
    logging: { flushFrequency: 0, options: LOG_OPTIONS, verbosity: 0 },
    memorySwap: {},
  };
}
