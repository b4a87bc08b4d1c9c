// Tells an edit of a manifest from a change of its settings, by what the manifests mean and not by their text.
import { isDeepStrictEqual } from 'node:util';
import { type Fields, diffFields, dig, digString, isEmpty, isFields, mergeFields } from '../support/data.ts';
import { maskSettings } from '../support/redaction.ts';
import { toYaml } from '../support/yaml.ts';
import { FLEX_VOLUME, TRUST_FOLDERS } from './components.render.ts';
import { flagOfPod, listAt, mainContainer } from './read-pod.ts';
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
 * What `wanted` would lose of `present`, beyond what a tool wrote there. `written` is nodeboot's copy of what it wrote,
 * and `originals` are what kubeadm would have. Gives a merge patch of their meanings, or undefined if nothing is lost.
 */
export function findLostEdits(
  present: Fields,
  wanted: Fields,
  originals: Fields[],
  written?: Fields,
): Fields | undefined {
  const next = withoutTrustFolders(wanted);
  const known = [written ?? [], originals, wanted].flat().map(withoutTrustFolders);
  const readings = (written ? [present] : [present, migrate(present, wanted)]).map(withoutTrustFolders);
  const losses = readings.flatMap((now) => known.map((pod) => overlapOf(diffFields(next, now), diffFields(pod, now))));
  const [least = {}] = losses.sort((a, b) => JSON.stringify(a).length - JSON.stringify(b).length);
  return isEmpty(least) ? undefined : least;
}

/**
 * Release 0.1.0 kept no copy of its manifests, and got three things wrong: the host of some probes, etcd's metrics URL
 * on IPv6, and the mount of a --flex-volume-plugin-dir. This corrects them, so that they do not count as edits.
 */
function migrate(present: Fields, wanted: Fields): Fields {
  const isIpv6Etcd = flagOfPod(wanted, 'listen-metrics-urls') === 'http://[::1]:2381';
  const bound = flagOfPod(present, 'advertise-address') ?? flagOfPod(present, 'bind-address');
  return JSON.parse(JSON.stringify(present), (key, value: unknown) => {
    if (key === 'host' && value === (isIpv6Etcd ? '127.0.0.1' : bound))
      return dig(mainContainer(wanted), 'livenessProbe', 'httpGet', 'host');
    if (isIpv6Etcd && value === '--listen-metrics-urls=http://127.0.0.1:2381')
      return value.replace('127.0.0.1', '[::1]');
    return value === FLEX_VOLUME.hostPath ? (flagOfPod(present, 'flex-volume-plugin-dir') ?? value) : value;
  }) as Fields;
}

/** The part of one patch that touches what another does. */
function overlapOf(patch: Fields, other: Fields): Fields {
  const entries = Object.entries(patch).flatMap(([key, value]) => {
    const inner = other[key];
    if (!isFields(value) || !isFields(inner)) return key in other ? [[key, value] as const] : [];
    const part = overlapOf(value, inner);
    return isEmpty(part) ? [] : [[key, part] as const];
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
    command: areArgs ? undefined : listAt(mainContainer(present), 'command'),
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
