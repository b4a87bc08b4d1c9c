// The options that a node has, from the documents that state.json keeps.
import { type Taint, formatTaint } from '../kubelet/taints.ts';
import type { Arg } from '../manifests/cluster.ts';
import { optionOfField } from '../registry/options.ts';
import { isFields } from '../support/data.ts';
import type { Documents } from './kinds.ts';
import { type Command, longNameOf } from './options.ts';

export interface NodeOption {
  /** A flag, or where the field has none, `KIND.PATH`. A repeatable flag comes once for each value. */
  name: string;
  /** Empty for a flag that takes none. */
  value: string;
}

/** What says who the node is, and so stays when a run leaves it out. */
const IDENTITY = /^--(node-name|cri-socket|control-plane|apiserver-advertise-address|apiserver-bind-port)$/;

/** What an init was given of the cluster's settings is the cluster's from then on, and is no option of the node. */
export function optionsOfNode(command: Command, documents: Documents): NodeOption[] {
  const { ClusterConfiguration, KubeProxyConfiguration, KubeletConfiguration, ...own } = documents;
  const all = Object.entries(command === 'init' ? own : { ...own, KubeletConfiguration });
  return all.flatMap(([kind, data]) => optionsAt(kind, [], data)).filter(({ name }) => name !== '--upload-certs');
}

function optionsAt(kind: string, path: string[], value: unknown): NodeOption[] {
  if (value === undefined) return [];
  const flags = optionOfField(kind, path.join('.'))?.flags;
  const name = flags ? longNameOf(flags) : [kind, ...path].join('.');
  const takesValue = flags?.includes('<');
  if (isFields(value) && !takesValue) {
    const inner = Object.entries(value).flatMap(([key, item]) => optionsAt(kind, [...path, key], item));
    return flags ? [{ name, value: '' }, ...inner] : inner;
  }
  if (!flags) return [{ name, value: [value].flat().map(textOf).join(',') }];
  if (!takesValue) return value ? [{ name, value: '' }] : [];
  return valuesOf(name, value).map((text) => ({ name, value: text }));
}

const textOf = (value: unknown): string => (typeof value === 'string' ? value : JSON.stringify(value));

function valuesOf(flag: string, value: unknown): string[] {
  if (flag === '--taint') return (value as Taint[]).map(formatTaint);
  if (flag === '--kubelet-arg') return (value as Arg[]).map((arg) => `${arg.name}=${arg.value}`);
  return isFields(value) ? Object.entries(value).map((pair) => pair.join('=')) : [value].flat().map(String);
}

/** The names of the options that go back to their defaults. They hold no value, since that may be a secret. */
export function droppedOptions(command: Command, before: Documents, now: Documents): string[] {
  const nameOf = ({ name, value }: NodeOption): string =>
    /^--(node-label|taint|kubelet-arg)$/.test(name) ? `${name} ${value.split(/[=:]/)[0]}` : name;
  const [had, has] = [before, now].map((documents) => new Set(optionsOfNode(command, documents).map(nameOf)));
  return [...had!].filter((name) => !has!.has(name) && !IDENTITY.test(name));
}
