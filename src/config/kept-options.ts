// The options that a node keeps when its join or init leaves them out, since its data or its access depends on them.
import type { Arg } from '../manifests/cluster.ts';
import { type Fields, dig, mergeFields } from '../support/data.ts';
import { NodebootError } from '../support/errors.ts';
import { STATE_FILE } from '../support/paths.ts';
import type { Config } from './config.ts';
import type { Documents, Kind } from './kinds.ts';
import type { Layer } from './layers.ts';
import { MAIN_KIND } from './options.ts';
import type { StoredInputs } from './stored.ts';

const OWN = 'NodebootConfiguration';
const KUBELET = 'KubeletConfiguration';

/** By the name that --unset takes: the fields that may hold it, and the kubelet's flags. MAIN is the command's own kind. */
const KEPT: Record<string, string[]> = {
  patches: ['MAIN.patches'],
  'node-ip': [`${OWN}.nodeIP`, '--node-ip'],
  'cloud-provider': [`${OWN}.cloudProvider`, '--cloud-provider'],
  'provider-id': [`${KUBELET}.providerID`, '--provider-id'],
  'keep-kubelet-command': [`${OWN}.keepKubeletCommand`],
  'root-dir': ['--root-dir'],
  'cert-dir': ['--cert-dir'],
  'ca-cert-path': ['MAIN.caCertPath'],
  'serving-certificate': [
    ...['tlsCertFile', 'tlsPrivateKeyFile', 'serverTLSBootstrap'].map((field) => `${KUBELET}.${field}`),
    ...['--tls-cert-file', '--tls-private-key-file', '--rotate-server-certificates'],
  ],
  'image-credential-provider': ['--image-credential-provider-config', '--image-credential-provider-bin-dir'],
  registries: [`${OWN}.registries`],
  'daemon.backup': [`${OWN}.daemon.backup`],
  'daemon.approveServingCertificates': [`${OWN}.daemon.approveServingCertificates`],
  'daemon.approveJoins': [`${OWN}.daemon.approveJoins`],
  'daemon.replaceControlPlanes': [`${OWN}.daemon.replaceControlPlanes`],
  'daemon.nodeRoles': [`${OWN}.daemon.nodeRoles`],
};

/** The config with those of these options that the node has, and that the config neither gives nor unsets. */
export function withKeptOptions(config: Config, stored: StoredInputs, note: (names: string[]) => void): Config {
  const { unset = [] } = config.documents.NodebootConfiguration ?? {};
  const unknown = unset.find((name) => !Object.hasOwn(KEPT, name));
  if (unknown !== undefined)
    throw new NodebootError('USAGE', `--unset does not know ${unknown}`, `It takes ${Object.keys(KEPT).join(', ')}.`);
  const main = MAIN_KIND[stored.command];
  // What is taken out of a file in /etc/nodeboot is not left out by accident.
  const earlier = (config.overrides && stored.overrides) ?? stored.inputs;
  const pathOf = (place: string): string[] => place.replace('MAIN', main).split('.');
  const argsOf = (documents: Documents): Arg[] =>
    (dig(documents, main, 'nodeRegistration', 'kubeletExtraArgs') ?? []) as Arg[];
  const has = (documents: Documents, place: string): boolean =>
    place.startsWith('--')
      ? argsOf(documents).some(({ name }) => `--${name}` === place)
      : dig(documents, ...pathOf(place)) !== undefined;
  // The KubeletConfiguration of an init is the cluster's.
  const placesOf = (name: string): string[] =>
    KEPT[name]!.filter((place) => has(earlier, place) && (stored.command === 'join' || !place.startsWith(KUBELET)));
  const names = Object.keys(KEPT).filter(
    (name) =>
      !unset.includes(name) && placesOf(name).length > 0 && !KEPT[name]!.some((at) => has(config.documents, at)),
  );
  if (names.length === 0) return config;
  note(names);

  const places = names.flatMap(placesOf);
  const args = argsOf(earlier).filter(({ name }) => places.includes(`--${name}`));
  const fields = places
    .filter((place) => !place.startsWith('--'))
    .map((place) => pathOf(place).reduceRight((inner, key) => ({ [key]: inner }), dig(earlier, ...pathOf(place))));
  const addTo = (documents: Documents): Documents => {
    const kubeletExtraArgs = [...args, ...argsOf(documents)];
    const ofArgs = args.length > 0 ? [{ [main]: { nodeRegistration: { kubeletExtraArgs } } }] : [];
    return [...(fields as Fields[]), ...ofArgs].reduce(mergeFields, documents);
  };
  const locate = (): string => `the options of ${stored.command} in ${STATE_FILE}`;
  const layers = Object.entries(addTo({})).map(([kind, data]): Layer => ({
    kind: kind as Kind,
    data,
    isOption: true,
    keptIn: 'state',
    locate,
  }));
  return {
    ...config,
    documents: addTo(config.documents),
    overrides: config.overrides && addTo(config.overrides),
    layers: [...layers, ...config.layers],
  };
}
