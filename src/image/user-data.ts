import { type Config, originOf } from '../config/config.ts';
import { MAX_CONFIG_BYTES, decodeText } from '../config/decode.ts';
import { completeDiscovery, discoverySpecOf, readTokenFile } from '../config/discovery-spec.ts';
import type { Documents, Kind } from '../config/kinds.ts';
import { refuseDryRun } from '../config/mode.ts';
import { MAIN_KIND } from '../config/options.ts';
import { formatDocuments, registryPasswords, withHeaders, withoutSecrets } from '../config/print.ts';
import { invalidConfig } from '../config/problems.ts';
import { validateConfig } from '../config-tools/validate.ts';
import { type Context, type Result, type Run, runCommand } from '../engine/run.ts';
import type { Files } from '../host/files.ts';
import { parseDiscoveryFile } from '../kube/file-discovery.observe.ts';
import { isEmpty } from '../support/data.ts';
import { CONFIG_FOLDER } from '../support/paths.ts';
import { type MachineFile, readAddonFiles, readCaFiles, readGivenFiles } from './carried.observe.ts';
import { type Download, renderCloudConfig } from './cloud-config.render.ts';
import { requireMountedFiles, checkLifetimes, warnOfSize } from './user-data-checks.ts';

const CONFIG_FILE = `${CONFIG_FOLDER}/50-user-data.yaml`;
const SECRETS_FILE = `${CONFIG_FOLDER}/51-user-data-secrets.yaml`;
const TOKEN_FILE = '/etc/nodeboot/token';
const DISCOVERY_FILE = '/etc/nodeboot/discovery.conf';

/** A cloud-config that gives a new machine this config, with its secrets in files that are deleted after the join. */
export const userData = (
  config: Config,
  context: Context,
  download: Download,
): Promise<Result & { userData: string }> =>
  runCommand(context, Infinity, async (run) => {
    const written = await filesOfMachine(run, config);
    const paths = written.map(({ path }) => path);
    refuseClashes(paths);
    requireMountedFiles(config, paths, run.reporter);
    const text = renderCloudConfig(written, config.command, download);
    warnOfSize(text, run.reporter);
    return { userData: text };
  });

function refuseClashes(paths: string[]): void {
  // In this order a path comes just before its twin, or before what is below it.
  const sorted = paths.map((path) => `${path}/`).sort();
  for (const [index, folder] of sorted.entries()) {
    const path = folder.slice(0, -1);
    const next = sorted[index + 1];
    if (next === folder) throw invalidConfig([`Two files are given for ${path}`], 'Name each path once.');
    if (next?.startsWith(folder))
      throw invalidConfig([`${path} is a folder on the machine`], 'End it with a slash in --file.');
  }
}

async function filesOfMachine({ host: { files }, reporter }: Run, config: Config): Promise<MachineFile[]> {
  const kind = MAIN_KIND[config.command];
  refuseDryRun(config, 'a new machine');
  // The daemon tells an init from a join by which of the two documents it finds.
  const other = config.command === 'init' ? 'JoinConfiguration' : 'InitConfiguration';
  if (config.documents[other])
    throw invalidConfig([`${originOf(config, other)}: the ${other} is for another command`], 'Take it out.');
  const documents: Documents = structuredClone({ [kind]: {}, ...config.documents });
  validateConfig({ ...config, documents });

  const secrets = new Map<string, string>();
  const own = (documents.NodebootConfiguration ??= {});
  const token = await takeToken(config, documents, files);
  const carried = await readGivenFiles(files, config);
  delete own.userData;
  delete own.addons;
  // One file may serve all machines, and only the first control plane applies the add-ons and needs the CAs.
  if (config.command === 'init') {
    const cas = await readCaFiles(files, config);
    checkLifetimes(config, !!token, cas.find(({ path }) => path.endsWith('.crt'))?.content.toString(), reporter);
    const addons = await readAddonFiles(files, config);
    if (addons.paths.length > 0) own.addons = addons.paths;
    carried.push(...addons.files, ...cas);
  }
  if (token) secrets.set((own.tokenFile = TOKEN_FILE), `${token}\n`);
  else if (!own.tokenFile) delete own.tokenFile;
  const discovery = documents.JoinConfiguration?.discovery;
  if (
    discovery?.file?.kubeConfigPath?.startsWith('https://') === false &&
    isOption(config, kind, 'discovery', 'file')
  ) {
    secrets.set(DISCOVERY_FILE, await readDiscoveryFile(files, discovery.file.kubeConfigPath));
    discovery.file.kubeConfigPath = DISCOVERY_FILE;
  }
  const rest = { ...remainingSecrets(documents), ...registryPasswords(documents) };
  if (!isEmpty(rest)) secrets.set(SECRETS_FILE, formatDocuments(withHeaders(rest)));
  if (secrets.size > 0) own.deleteOnSuccess = [...(own.deleteOnSuccess ?? []), ...secrets.keys()];

  const open = withoutSecrets(documents);
  // An InitConfiguration counts even when it is empty.
  const listed = withHeaders({ ...open, [kind]: { nodeRegistration: {}, ...open[kind] } });
  // The config comes last, since it is what a daemon that is already running waits for.
  const texts = [...secrets, [CONFIG_FILE, formatDocuments(listed)] as const];
  return [...carried, ...texts.map(([path, content]) => ({ path, content }))];
}

// A file that an option names is on this machine. One that a config names is on the new machine.
const isOption = (config: Config, kind: Kind, ...path: string[]): boolean =>
  originOf(config, kind, ...path).startsWith('--');

/** Takes the bootstrap token out of the documents, if one token does for everything. */
async function takeToken(config: Config, documents: Documents, files: Files): Promise<string | undefined> {
  const path = documents.NodebootConfiguration?.tokenFile;
  const isHere = path && isOption(config, 'NodebootConfiguration', 'tokenFile');
  const fromFile = isHere ? await readTokenFile(path, files) : undefined;
  const [first] = documents.InitConfiguration?.bootstrapTokens ?? [];
  if (config.command === 'init') {
    const token = path ? fromFile : first?.token;
    delete first?.token;
    return token;
  }

  const spec = discoverySpecOf(config);
  await completeDiscovery({ ...spec, tokenFile: undefined, discoveryToken: path || spec.discoveryToken }, files);
  if (!path && !spec.file && spec.discoveryToken !== spec.tlsToken) return undefined;
  const { discovery } = documents.JoinConfiguration ?? {};
  delete discovery?.tlsBootstrapToken;
  delete discovery?.bootstrapToken?.token;
  return path ? fromFile : spec.tlsToken;
}

async function readDiscoveryFile(files: Files, path: string): Promise<string> {
  const bytes = await files.readBytes(path, MAX_CONFIG_BYTES + 1);
  const text = bytes && decodeText(path, bytes);
  // The files that it names would not be on the new machine.
  await parseDiscoveryFile(path, text);
  return text ?? '';
}

/** A list goes whole, since a later file's list replaces an earlier one's. */
function remainingSecrets({ JoinConfiguration: join, InitConfiguration: init }: Documents): Documents | undefined {
  const { bootstrapToken, tlsBootstrapToken } = join?.discovery ?? {};
  const certificateKey = join?.controlPlane?.certificateKey;
  const fields = {
    ...(bootstrapToken?.token && { discovery: { bootstrapToken: { token: bootstrapToken.token }, tlsBootstrapToken } }),
    ...(certificateKey && { controlPlane: { certificateKey } }),
    ...(init?.bootstrapTokens?.some(({ token }) => token) && { bootstrapTokens: init.bootstrapTokens }),
    ...(init?.certificateKey && { certificateKey: init.certificateKey }),
  };
  return Object.keys(fields).length > 0 ? { [init ? 'InitConfiguration' : 'JoinConfiguration']: fields } : undefined;
}
