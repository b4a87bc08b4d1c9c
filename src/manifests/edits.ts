// Tells an edit of a manifest from a change of its settings, by what the manifests mean and not by their text.
import { isDeepStrictEqual } from 'node:util';
import { type Fields, diffFields, dig, digString, isFields, mergeFields } from '../support/data.ts';
import { maskSettings } from '../support/redaction.ts';
import { toYaml } from '../support/yaml.ts';
import { TRUST_FOLDERS } from './components.render.ts';
import { commandOfPod } from './read-pod.ts';
import type { Component } from './static-pod.render.ts';

// The lists whose order means nothing, and the field that tells their items apart.
const KEYS: Record<string, string> = { containers: 'name', env: 'name', volumes: 'name', volumeMounts: 'mountPath' };

/** Whether two manifests say the same, whoever wrote them. */
export const isSamePod = (a: Fields, b: Fields): boolean => isDeepStrictEqual(meaningOf(a), meaningOf(b));

/** A manifest with mappings in place of those lists, each flag's values under its name, and no empty fields. */
function meaningOf(value: unknown, key = ''): unknown {
  if (Array.isArray(value)) {
    if (key === 'command') return flagsOf(value.map(String));
    const items = value.map((item) => meaningOf(item));
    return key in KEYS ? Object.fromEntries(items.map((item) => [String(dig(item, KEYS[key] ?? '')), item])) : items;
  }
  if (!isFields(value)) return value ?? undefined;
  const entries = Object.entries(value).map(([name, inner]) => [name, meaningOf(inner, name)] as const);
  return Object.fromEntries(
    entries.filter(([name, inner]) => inner !== undefined && inner !== '' && name !== 'status'),
  );
}

/** The words that are no flag's stand under the empty name. */
function flagsOf(words: string[]): Record<string, string[]> {
  const flags = new Map<string, string[]>();
  for (let word = words.shift(); word !== undefined; word = words.shift()) {
    const [, name = '', given] = /^--([^=]+)(?:=(.*))?$/s.exec(word) ?? [];
    const value = name ? (given ?? (/^[^-]/.test(words[0] ?? '') ? words.shift() : 'true')) : word;
    flags.set(name, [...(flags.get(name) ?? []), value ?? '']);
  }
  return Object.fromEntries(flags);
}

/**
 * What `wanted` would lose of `present`, beyond what a tool wrote there: `originals` are the manifests that nodeboot
 * did write or kubeadm would have. It is a merge patch of their meanings, and undefined when nothing would be lost.
 */
export function findLostEdits(present: Fields, wanted: Fields, originals: Fields[]): Fields | undefined {
  const [now, next] = [present, wanted].map(withoutTrustFolders) as [Fields, Fields];
  const losses = [...originals, wanted].map((pod) =>
    overlapOf(diffFields(next, now), diffFields(withoutTrustFolders(pod), now)),
  );
  const [least = {}] = losses.sort((a, b) => JSON.stringify(a).length - JSON.stringify(b).length);
  return Object.keys(least).length > 0 ? least : undefined;
}

/** The part of one patch that touches what another does. */
function overlapOf(patch: Fields, other: Fields): Fields {
  const entries = Object.entries(patch).flatMap(([key, value]) => {
    const inner = other[key];
    if (!isFields(value) || !isFields(inner)) return key in other ? [[key, value] as const] : [];
    const part = overlapOf(value, inner);
    return Object.keys(part).length > 0 ? [[key, part] as const] : [];
  });
  return Object.fromEntries(entries);
}

// Which of these are mounted depends on the host and on kubeadm's version, and is nobody's edit.
function withoutTrustFolders(pod: Fields): Fields {
  const folders = [...TRUST_FOLDERS, '/etc/pki'];
  const volumeMounts = Object.fromEntries(folders.map((path) => [path, null]));
  const volumes = Object.fromEntries(folders.map((path) => [path.slice(1).replaceAll('/', '-'), null]));
  const containers = { [digString(pod, 'metadata', 'name') ?? '']: { volumeMounts } };
  return mergeFields(meaningOf(pod) as Fields, { spec: { volumes, containers } });
}

const SECTIONS: Record<Component, string[]> = {
  etcd: ['etcd', 'local'],
  'kube-apiserver': ['apiServer'],
  'kube-controller-manager': ['controllerManager'],
  'kube-scheduler': ['scheduler'],
};

type KeepingSettings = { config?: string; patch?: string };

/** The piece of a ClusterConfiguration, and the patch, that would keep the edits. Either may be absent. */
export function settingsThatKeep(edits: Fields, component: Component, present: Fields): KeepingSettings {
  const at = (...path: string[]): Fields => [dig(edits, 'spec', ...path)].find(isFields) ?? {};
  const flags = Object.entries(at('containers', component, 'command'));
  // A setting can give a flag, but cannot take one away.
  const areArgs = flags.every(([name, values]) => name && values);
  const extraArgs = areArgs
    ? flags.flatMap(([name, values]) => (values as string[]).map((value) => ({ name, value })))
    : [];
  const extraVolumes = Object.values(component === 'etcd' ? {} : at('containers', component, 'volumeMounts'))
    .filter(isFields)
    .flatMap(({ name, mountPath, readOnly }) => {
      const { path: hostPath, type: pathType } = at('volumes', String(name), 'hostPath');
      return hostPath && mountPath ? [{ name, hostPath, mountPath, readOnly, pathType }] : [];
    });

  const without = (field: 'name' | 'mountPath'): Fields =>
    Object.fromEntries(extraVolumes.map((item) => [String(item[field]), undefined]));
  const main = {
    ...at('containers', component),
    command: areArgs ? undefined : commandOfPod(present),
    volumeMounts: { ...at('containers', component, 'volumeMounts'), ...without('mountPath') },
  };
  const spec = {
    ...at(),
    containers: { ...at('containers'), [component]: main },
    volumes: { ...at('volumes'), ...without('name') },
  };
  const settings = asPatch({ extraArgs, extraVolumes });
  const config = settings && SECTIONS[component].reduceRight<unknown>((inner, key) => ({ [key]: inner }), settings);
  const patch = asPatch({ ...edits, spec });
  const shown = (value: unknown): string | undefined => (value ? maskSettings(toYaml(value)) : undefined);
  return { config: shown(config), patch: shown(patch) };
}

/** A patch of meanings as a strategic merge patch. Undefined when it says nothing. */
function asPatch(value: unknown, key = ''): unknown {
  if (!isFields(value)) return Array.isArray(value) && value.length === 0 ? undefined : value;
  const isWhole = (name: string, inner: unknown): boolean => name === 'emptyDir' && isDeepStrictEqual(inner, {});
  const entries = Object.entries(value)
    .map(([name, inner]) => [name, isWhole(name, inner) ? inner : asPatch(inner, name)] as const)
    .filter(([, inner]) => inner !== undefined);
  if (entries.length === 0) return undefined;
  if (key === 'command')
    return Object.entries(value).flatMap(([name, values]) =>
      (values as string[]).map((word) => (name ? `--${name}=${word}` : word)),
    );
  if (!(key in KEYS)) return Object.fromEntries(entries);
  return entries.map(([id, item]) => ({ [KEYS[key] ?? '']: id, ...(isFields(item) ? item : { $patch: 'delete' }) }));
}
