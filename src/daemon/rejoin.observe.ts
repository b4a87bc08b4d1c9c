// The first control plane's config, on a machine that replaces it. Its cluster lives on, and it must not make a second.
import { type Config, configOfLayers } from '../config/config.ts';
import { serversInConfig } from '../config/discovery-spec.ts';
import type { Layer } from '../config/layers.ts';
import { addressesInConfig } from '../control-plane/cluster-settings.render.ts';
import { isApiServer } from '../control-plane/shared-endpoint.observe.ts';
import type { Run } from '../engine/run.ts';
import { withDefaults } from '../manifests/cluster.ts';
import { pinsOf } from '../pki/inspect.ts';
import { readState } from '../state/state.ts';
import { formatTime } from '../support/duration.ts';
import { REJOIN_FILE } from '../support/paths.ts';
import { endOfInit } from './init-within.ts';

interface Rejoin {
  config: Config;
  ca: string;
}

/** The join that an init's config stands for if its cluster exists. Undefined if it lacks the CA, the key or a token for that. */
export async function joinInPlaceOf({ host }: Run, config: Config): Promise<Rejoin | undefined> {
  const {
    ClusterConfiguration: given = {},
    InitConfiguration: init = {},
    NodebootConfiguration: own,
  } = config.documents;
  const { certificatesDir } = withDefaults(given, '');
  const apiServerEndpoint = addressesInConfig(config).join(',') || undefined;
  const { nodeRegistration, patches, localAPIEndpoint, certificateKey, bootstrapTokens: [first] = [] } = init;
  const ca = (await host.target.read(`${certificatesDir}/ca.crt`)) ?? '';
  const isComplete = apiServerEndpoint && ca && certificateKey && (own?.tokenFile ?? first?.token);
  // One that has chosen to join stays with that, though its secrets may have been deleted since.
  if (config.command !== 'init' || !(isComplete || (await host.target.lstat(REJOIN_FILE)))) return undefined;

  const bootstrapToken = {
    apiServerEndpoint,
    token: first?.token,
    caCertHashes: pinsOf(ca),
  };
  const data = {
    nodeRegistration,
    patches,
    discovery: { bootstrapToken },
    controlPlane: { localAPIEndpoint, certificateKey },
  };
  // As options, they are stored with the node, and outrank the files that still describe an init.
  const layer: Layer = { kind: 'JoinConfiguration', data, isOption: true, locate: () => '--control-plane' };
  const ofNode = config.layers.filter(({ kind }) => ['NodebootConfiguration', 'KubeletConfiguration'].includes(kind));
  const overrides = configOfLayers('join', [layer]).documents;
  return { config: { ...configOfLayers('join', [...ofNode, layer]), overrides }, ca };
}

// A balancer may send some connections to the machine that is gone.
const ATTEMPTS = 4;

/** Why this host is to join, if it is. One that has begun as either goes on as it began. */
export async function whyJoin(run: Run, { config, ca }: Rejoin): Promise<string | undefined> {
  const { target } = run.host;
  const state = await readState(target);
  if (state?.command === 'init') return undefined;
  const earlier = await target.read(REJOIN_FILE);
  if (earlier ?? state) return earlier ?? 'it has begun to join';
  const servers = serversInConfig(config).flatMap((server) => Array<string>(ATTEMPTS).fill(server));
  const answers = await Promise.all(servers.map((server) => isApiServer(run, { server, ca })));
  if (answers.includes(true)) return `a cluster with its CA answers at ${servers[answers.indexOf(true)]}`;
  // A cluster that has lost its quorum does not answer either, and its nodes would trust a second one.
  const end = endOfInit(config.documents, ca);
  return Date.now() > end ? `by initWithin, its CA makes no new cluster since ${formatTime(end)}` : undefined;
}
