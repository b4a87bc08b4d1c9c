// What can be told of a manifest without an API server.
import { isMisspelt, nearest } from '../config/schemas/basics.ts';
import { CLUSTER_SETTINGS, KUBELET_SETTINGS } from '../manifests/config-maps.render.ts';
import { dig, digString, isFields } from '../support/data.ts';
import { type ApiObject, objectName } from '../support/object.ts';
import { quoted } from '../support/text.ts';
import { BUILT_IN, isCustom } from './kinds.ts';

type Problem = [path: string[], message: string];

/** No message quotes a value, which may be a Secret's. */
export function findProblem(value: unknown): Problem | undefined {
  if (!isFields(value)) return [[], 'expected an object with apiVersion, kind and metadata'];
  if (/^(kustomize\.config|kubeadm)\.k8s\.io\/|^nodeboot\//.test(digString(value, 'apiVersion') ?? ''))
    return [['apiVersion'], "this is a tool's config, and no object of a cluster; give what that tool renders"];
  const patterns: [string[], RegExp, string][] = [
    [['apiVersion'], /^([a-z\d.-]+\/)?v\d[a-z\d]*$/, 'such as apps/v1'],
    [['kind'], /^[A-Z][A-Za-z\d]*$/, 'such as Deployment'],
    [['metadata', 'name'], /^(?!\.\.?$)[^/%\p{Cc}]{1,253}$/u, 'as text without / or %'],
  ];
  for (const [path, pattern, example] of patterns)
    if (!pattern.test(digString(value, ...path) ?? '')) return [path, `expected ${path.join('.')}, ${example}`];
  const object = value as ApiObject;
  const namespace: unknown = object.metadata.namespace ?? '';
  if (typeof namespace !== 'string' || !/^[a-z\d-]{0,63}$/.test(namespace))
    return [['metadata', 'namespace'], 'expected metadata.namespace, as text of a-z, 0-9 and -'];
  if (!isCustom(object) && [CLUSTER_SETTINGS, KUBELET_SETTINGS].includes(objectName(object)))
    return [[], "this holds the cluster's settings; change them with 'nodeboot rollout --config'"];
  return findWrongKind(object) ?? findNonText(object) ?? findNonBase64(object);
}

function findWrongKind(object: ApiObject): Problem | undefined {
  const { apiVersion, kind } = object;
  if (isCustom(object) || apiVersion === 'autoscaling/v1') return undefined;
  const served = BUILT_IN.get(kind);
  if (served) return served === apiVersion ? undefined : [['apiVersion'], `a ${kind} is ${served}, not ${apiVersion}`];
  if (kind === 'PodSecurityPolicy') return [['kind'], 'Kubernetes has had no PodSecurityPolicy since 1.25'];
  const known = [...BUILT_IN].flatMap(([name, version]) => (version === apiVersion ? name : []));
  // CSINode and the like are as close to another kind as a slip is.
  if (known.length === 0 || !isMisspelt(kind, known) || nearest(kind, known).distance > 2) return undefined;
  return [['kind'], `unknown kind ${quoted(kind)}; the nearest known one is ${nearest(kind, known).name}`];
}

function findNonText(object: ApiObject): Problem | undefined {
  const ofData = !isCustom(object) && /^(ConfigMap|Secret)$/.test(object.kind) ? [['data'], ['stringData']] : [];
  for (const path of [['metadata', 'labels'], ['metadata', 'annotations'], ...ofData]) {
    const map = dig(object, ...path) ?? {};
    if (!isFields(map)) return [path, `expected ${path.join('.')} to be a mapping`];
    const key = Object.keys(map).find((name) => typeof (map[name] ?? '') !== 'string');
    if (key !== undefined) return [[...path, key], `expected text for ${quoted(key)}; put its value in quotes`];
  }
  return undefined;
}

function findNonBase64(object: ApiObject): Problem | undefined {
  if (isCustom(object) || object.kind !== 'Secret') return undefined;
  const isBase64 = (text: string): boolean => text.length % 4 === 0 && /^[A-Za-z\d+/]*={0,2}$/.test(text);
  const textOf = (key: string): string => (digString(object, 'data', key) ?? '').replaceAll(/[\r\n]/g, '');
  const key = Object.keys(object.data ?? {}).find((name) => !isBase64(textOf(name)));
  if (key === undefined) return undefined;
  return [['data', key], `expected base64 for ${quoted(key)}; plain text belongs in stringData`];
}
