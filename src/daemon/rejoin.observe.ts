// The first control plane's config, on a machine that replaces it. Its cluster lives on, and it must not make a second.
import { type Config, configOfLayers } from '../config/config.ts';
import { discoverySpecOf } from '../config/discovery-spec.ts';
import type { Layer } from '../config/layers.ts';
import { isApiServer } from '../control-plane/shared-endpoint.observe.ts';
import type { Run } from '../engine/run.ts';
import { DEFAULT_API_PORT, withDefaults, withPort } from '../manifests/cluster.ts';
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
  const { controlPlaneEndpoint, certificatesDir } = withDefaults(given, '');
  const { nodeRegistration, patches, localAPIEndpoint, certificateKey, bootstrapTokens: [first] = [] } = init;
  const ca = (await host.target.read(`${certificatesDir}/ca.crt`)) ?? '';
  const isComplete = controlPlaneEndpoint && ca && certificateKey && (own?.tokenFile ?? first?.token);
  // One that has chosen to join stays with that, though its secrets may have been deleted since.
  if (config.command !== 'init' || !(isComplete || (await host.target.lstat(REJOIN_FILE)))) return undefined;

  const bootstrapToken = {
    apiServerEndpoint:
      controlPlaneEndpoint && withPort(controlPlaneEndpoint, localAPIEndpoint?.bindPort ?? DEFAULT_API_PORT),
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
  const server = `https://${discoverySpecOf(config).endpoint}`;
  const answers = await Promise.all(Array.from({ length: ATTEMPTS }, () => isApiServer(run, { server, ca })));
  if (answers.includes(true)) return `a cluster with its CA answers at ${server}`;
  // A cluster that has lost its quorum does not answer either, and its nodes would trust a second one.
  const end = endOfInit(config.documents, ca);
  return Date.now() > end ? `by initWithin, its CA makes no new cluster since ${formatTime(end)}` : undefined;
}
