// What the rendered files and objects mean, and where two sets of them differ.
import { inspect, isDeepStrictEqual } from 'node:util';
import { flagOfPod } from '../../src/manifests/read-pod.ts';
import { fieldOfFlag } from '../../src/kubelet/fields.ts';
import { mergeFields } from '../../src/support/data.ts';
import { parseDuration } from '../../src/support/duration.ts';
import { CA_CERTIFICATE } from '../../src/support/paths.ts';
import { parseYamlFields } from '../../src/support/yaml.ts';
import { describeFile } from '../../test/helpers/control-plane-lab.js';

const isAdded = (theirs) => theirs === undefined;

/** The differences that the docs give a reason for: where each is, and how to tell it from any other in that place. */
const DELIBERATE = [
  [/^ClusterRoleBinding\/kubeadm:apiserver-kubelet-client$/, isAdded],
  [/ evictionHard \S+$/, isAdded],
  // The same certificate, where each tool has put it: in certificatesDir, at caCertPath, or in the usual place.
  [
    / x509 clientCAFile$/,
    (a, b) => [a, b].includes(CA_CERTIFICATE) && [a, b].every((path) => path?.endsWith('/ca.crt')),
  ],
  [/etcd\.advertise-client-urls$/, (_, ours, all) => flagOfPod(all['etcd.yaml'], 'advertise-client-urls') === ours],
  [/ encryptionAlgorithm$/, (theirs, ours) => theirs === 'RSA-2048' && ours === undefined],
  // Facts of one host stay out of the cluster's copy.
  [/kubelet-config data kubelet (resolvConf|containerRuntimeEndpoint)$/, (_, ours) => ours === undefined],
  [/ annotations kubeadm\.kubernetes\.io\/component-config\.hash$/, (_, ours) => ours === undefined],
  // Its own identity, so that administrators' rights can be withdrawn.
  [/^ClusterRoleBinding\/nodeboot:control-plane$/, isAdded],
  // nodeboot asks for the node's certificate itself, so the token is in no file.
  [/^bootstrap-kubelet\.conf$/, (_, ours) => ours === undefined],
];

/** What kubeadm's dry run does not show: an object that it makes with another client, and an API server's default. */
const UNSHOWN = /^ClusterRoleBinding\/kubeadm:cluster-admins$| subjects \d+ apiGroup$/;

/** One line for each difference between kubeadm's and nodeboot's, each by name of file or object. */
export function findDifferences(theirs, ours) {
  const show = (value) => (value === undefined ? 'nothing' : inspect(value, { breakLength: Infinity }).slice(0, 300));
  const all = meaningOf(ours);
  return [...differences(meaningOf(theirs), all)]
    .filter(({ place, a, b }) => !DELIBERATE.some(([pattern, holds]) => pattern.test(place) && holds(a, b, all)))
    .filter(({ place, a }) => !(UNSHOWN.test(place) && isAdded(a)))
    .map(({ place, a, b }) => `${place}: kubeadm has ${show(a)}, and nodeboot ${show(b)}`);
}

function meaningOf(rendered) {
  const meaning = mapValues(rendered, (content, name) => {
    if (name.endsWith('.env')) return readFlags(content);
    if (name.endsWith('.yaml')) return parseYamlFields(content);
    // The kubelet's certificate ends up in a file of its own with either tool, but at different moments.
    if (name === 'kubelet.conf') return { server: describeFile(name, content).server };
    if (typeof content === 'string') return describeFile(name, content);
    if (content.kind !== 'ConfigMap') return content;
    return { ...content, data: mapValues(content.data, (text) => parseYamlFields(text) ?? text) };
  });
  return meaning['config.yaml'] ? { ...meaning, ...kubeletSettings(meaning) } : meaning;
}

const mapValues = (object, change) =>
  Object.fromEntries(Object.entries(object).map(([key, value]) => [key, change(value, key)]));

const readFlags = (text) =>
  Object.fromEntries([...text.matchAll(/--([\w-]+)=([^\s"]*)/g)].map((flag) => flag.slice(1)));

/** A flag outranks the field that it stands for, so it takes the field's place. */
function kubeletSettings({ 'config.yaml': config, 'kubeadm-flags.env': flags }) {
  const [fields, others] = [[], []];
  for (const [name, value] of Object.entries(flags)) {
    const path = name === 'feature-gates' ? undefined : fieldOfFlag(name);
    if (path) fields.push(path.reduceRight((inner, key) => ({ [key]: inner }), value));
    else others.push([name, value]);
  }
  return { 'config.yaml': fields.reduce(mergeFields, config), 'kubeadm-flags.env': Object.fromEntries(others) };
}

/** Go writes out a field that is not set as its zero value. */
const isZero = (value) =>
  [undefined, null, '', '0', '0s', 0].includes(value) ||
  (value instanceof Object && Object.values(value).every(isZero));

/** A value in the one form of all those that mean the same. */
function plain(value, key) {
  // Only the order of a repeated arg matters.
  if (key === 'extraArgs' && Array.isArray(value)) return value.toSorted((a, b) => a.name.localeCompare(b.name));
  if (key === 'certSANs' && Array.isArray(value)) return value.map((name) => name.toLowerCase());
  if (typeof value !== 'string') return value;
  // Each run has a CA of its own.
  if (key === 'certificate-authority-data') return 'the CA';
  if (key === 'node-labels') return value.split(',').filter(Boolean).sort();
  if (key === 'containerRuntimeEndpoint') return value.replace(/^(unix:\/\/)?(\/var)?\/run\//, '/run/');
  return parseDuration(value) ?? value;
}

function* differences(a, b, path = []) {
  const [place, key] = [path.join(' '), path.at(-1)];
  if (isDeepStrictEqual(plain(a, key), plain(b, key)) || (isZero(a) && isZero(b))) return;
  // These switches are off unless they are set.
  if (/ config\.conf | readOnly$/.test(place) && !a && !b) return;
  const isBranch = (value) => value instanceof Object || (value === undefined && path.length > 1);
  if (!isBranch(a) || !isBranch(b)) return yield { place, a, b };
  for (const inner of new Set([...Object.keys(a ?? {}), ...Object.keys(b ?? {})])) {
    yield* differences(a?.[inner], b?.[inner], [...path, inner]);
  }
}
