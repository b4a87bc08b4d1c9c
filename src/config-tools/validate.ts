import { checkAddons } from '../addons/read.observe.ts';
import { type Config, originOf } from '../config/config.ts';
import { discoverySpecOf } from '../config/discovery-spec.ts';
import { modeOf } from '../config/mode.ts';
import { nodeDocumentOf, nodeSpecOf } from '../config/node-spec.ts';
import { invalidConfig } from '../config/problems.ts';
import { refuseClusterSettings } from '../config/standalone.ts';
import { addonObjects } from '../control-plane/cluster-objects.render.ts';
import { renderPods } from '../control-plane/manifests.render.ts';
import type { Context } from '../engine/run.ts';
import { enforce } from '../health/preflight.ts';
import { installSpecOf } from '../install/install-spec.ts';
import { buildKubeletConfig } from '../kubelet/configuration.render.ts';
import { requireValidSettings, validateFields, validateFlags } from '../kubelet/validate.ts';
import { checkControlPlane, findOverlaps } from '../manifests/check.ts';
import { type ControlPlane, DEFAULT_API_PORT, apiServiceAddress, withDefaults } from '../manifests/cluster.ts';
import { CONTROL_PLANE_MINORS, imagesOf } from '../manifests/images.ts';
import { type Patch, applyPatches } from '../manifests/patches.ts';
import { withPodSubnet } from '../manifests/pod-network.ts';
import { detectKubelet } from '../node/detect/kubelet.observe.ts';
import { readPatches } from '../node/patches.observe.ts';
import { checkRegistries } from '../runtime/registries/registries.ts';
import { isUnspecified } from '../support/address.ts';
import { NodebootError } from '../support/errors.ts';
import { type Finding, STATED_DEFAULT } from '../support/findings.ts';
import { DEFAULT_CONFIG } from '../support/paths.ts';

/** Refuses what `init` or `join` would refuse of a config on any host that has this kubelet. */
export async function validate(config: Config, context: Context): Promise<{ kinds: string[] }> {
  const { host, reporter } = context;
  const kinds = Object.keys(config.documents);
  if (kinds.length === 0) throw invalidConfig([`${DEFAULT_CONFIG}: no such file`], 'Name a file with --config.');
  const { kubeletVersion } = (await detectKubelet(host, nodeSpecOf(config).given.kubeletVersion)).facts;
  const installed = kubeletVersion.source === STATED_DEFAULT ? undefined : kubeletVersion.value;

  // One file often serves both commands.
  const { InitConfiguration: init, JoinConfiguration: join, ClusterConfiguration: cluster } = config.documents;
  const isForInit = init ?? (!join && cluster);
  for (const command of [...(isForInit ? ['init' as const] : []), ...(join || !isForInit ? ['join' as const] : [])]) {
    const own = { ...config, command };
    const folder = nodeDocumentOf(own).patches?.directory;
    // An installer may check its config before it has copied the patches.
    const isComing = folder && !(await host.files.stat(folder));
    if (isComing) reporter.warn(`The patches are not checked: ${folder} does not exist.`, 'ASSUMED');
    enforce(validateConfig(own, installed, folder && !isComing ? await readPatches(context, folder) : []), reporter);
  }
  await checkAddons(context, host.files, config);
  return { kinds };
}

/** Finds what is wrong across a config's documents, and gives the warnings. `installed` is the kubelet's version. */
export function validateConfig(config: Config, installed?: string, patches: Patch[] = []): Finding[] {
  modeOf(config, '/');
  installSpecOf(config);
  checkRegistries(config);
  if (config.command === 'join') discoverySpecOf(config);
  const { given, extraArgs, kubeletConfig } = nodeSpecOf(config);
  const version = given.kubeletVersion?.value ?? installed;
  if (version) {
    const origin = (field: string): string => originOf(config, 'KubeletConfiguration', field);
    requireValidSettings([...validateFlags(extraArgs, version), ...validateFields(kubeletConfig, version, origin)]);
  }
  const candidates = version ? [version] : CONTROL_PLANE_MINORS.map((minor) => `1.${minor}.0`);
  const base = buildKubeletConfig({ kubeletVersion: candidates[0]!, inherited: [], own: kubeletConfig, flags: [] });
  applyPatches(base, 'kubeletconfiguration', patches);
  if (config.command === 'join') return [];
  if (config.documents.NodebootConfiguration?.standalone) return (refuseClusterSettings(config), []);

  // Where the version is left open, a config is valid if it is for any.
  let refusal: unknown;
  for (const candidate of candidates) {
    try {
      return validateCluster(config, candidate, patches);
    } catch (error) {
      if (!(error instanceof NodebootError)) throw error;
      if (!refusal || !error.message.startsWith('kubernetesVersion is')) refusal = error;
    }
  }
  throw refusal;
}

function validateCluster({ documents }: Config, kubeletVersion: string, patches: Patch[]): Finding[] {
  const cluster = withPodSubnet(
    withDefaults(documents.ClusterConfiguration ?? {}, kubeletVersion),
    documents.NodebootConfiguration?.podNetwork,
  );
  const given = documents.InitConfiguration?.localAPIEndpoint?.advertiseAddress;
  imagesOf(cluster);
  checkControlPlane({ cluster, address: given && !isUnspecified(given) ? given : undefined });

  // Whether a patch applies does not depend on the host's name or address.
  const node: ControlPlane = { cluster, nodeName: 'node', address: apiServiceAddress(cluster), port: DEFAULT_API_PORT };
  const host = { trustFolders: [], proxyEnv: [], hasCaKey: true, joinsEtcd: false };
  renderPods({ ...host, node, existing: { pods: {}, hasRun: false } }, patches);
  addonObjects({ node, proxyEnv: [], proxyConfig: documents.KubeProxyConfiguration ?? {} }, patches);
  return findOverlaps(cluster);
}
