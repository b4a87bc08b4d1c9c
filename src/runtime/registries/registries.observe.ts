import type { Config } from '../../config/config.ts';
import { nodeDocumentOf } from '../../config/node-spec.ts';
import type { DesiredFile } from '../../engine/files.ts';
import type { Resource } from '../../engine/resource.ts';
import type { Run } from '../../engine/run.ts';
import { fileResource, resource } from '../../registry/kinds.ts';
import { stateText } from '../../state/state.ts';
import { digString, isEmpty, parseJson } from '../../support/data.ts';
import { RetryableError, allow } from '../../support/errors.ts';
import { type Fact, STATED_DEFAULT } from '../../support/findings.ts';
import { KUBELET_FOLDER, REGISTRIES_FILE } from '../../support/paths.ts';
import { silentReporter } from '../../support/reporter.ts';
import { withRuntime } from '../connection.ts';
import { identifyRuntime } from '../hints.ts';
import { authFile } from './auth-file.render.ts';
import { type RuntimeSetup, setUpContainerd } from './containerd.observe.ts';
import { setUpCrio } from './crio.observe.ts';
import { readRemovals } from './footprint.observe.ts';
import { CRIO_DROP_IN, blocked } from './places.ts';
import { readRegistriesRecord } from './record.ts';
import { type Registries, loginsFor } from './registries.ts';
import { resolveRegistries } from './resolve.observe.ts';

export interface RegistriesRequest {
  config: Config;
  socket: Fact;
  /** The runtime may be asked. */
  isLive: boolean;
  /** The run installs containerd with a config of nodeboot's, and has not done so yet. */
  isInstalling?: boolean;
  /** The kubelet's --root-dir. */
  kubeletFolder?: string;
  /** Given for a host that is no node yet, which gets its pause image now. */
  ignoredChecks?: string[];
  /** Other machines will boot from it, so it gets no login. */
  isImage?: boolean;
}

/** What gives the host's runtime the config's registries, and takes away those that it no longer names. */
export async function observeRegistries(run: Run, request: RegistriesRequest): Promise<Resource[]> {
  const { target } = run.host;
  const { config, isImage } = request;
  const earlier = await readRegistriesRecord(target);
  const resolved = await resolveRegistries(run, config, { kept: earlier?.registries, isImage });
  const registries = isImage ? withoutLogins(resolved) : resolved;
  const running = request.isLive ? await askRuntime(run, request.socket.value) : undefined;
  // What cannot be helped is said once, and not at each reconcile.
  const isKnown = stateText(registries) === stateText(earlier?.registries);
  const reporter = isKnown ? silentReporter : run.reporter;
  const setup = isEmpty(registries) ? undefined : await setUp({ ...run, reporter }, registries, request, running);

  const places = { hostsFolder: setup?.hostsFolder, authFile: setup?.auth.path };
  const record = { path: REGISTRIES_FILE, content: stateText({ version: 1, registries, ...places }), secret: true };
  const logins = setup ? authFile(setup.auth.path, await target.read(setup.auth.path), setup.auth.endpoints) : [];
  const wanted = [...(setup && !isImage ? [record] : []), ...(setup?.files ?? []), ...logins];
  const removals = [...(await readRemovals(target, earlier, places)), { path: REGISTRIES_FILE, absent: true as const }];
  const files: DesiredFile[] = [
    ...wanted,
    ...removals.filter(({ path }) => !wanted.some((file) => file.path === path)),
  ];
  const isOfCrio = files.some(({ path }) => path === CRIO_DROP_IN) || (setup && !setup.hostsFolder);
  return inOrder([
    ...files.map((file) => fileResource(file)),
    ...(setup?.last ?? []),
    ...(isOfCrio ? [resource('crio', 'crio', {})] : []),
    ...pauseImage(resolved, request, running),
  ]);
}

type Running = { name: string; version: string; config: unknown } | undefined;

/** Whether a runtime answers is for preflight to say. */
const askRuntime = (run: Run, socket: string): Promise<Running> =>
  withRuntime(run, socket, async (cri) => ({
    ...(await cri.version()),
    config: parseJson((await cri.status()).config ?? ''),
  })).catch(allow((error) => error instanceof RetryableError));

async function setUp(
  run: Run,
  registries: Registries,
  request: RegistriesRequest,
  running: Running,
): Promise<RuntimeSetup> {
  const { socket, kubeletFolder = KUBELET_FOLDER } = request;
  const isGuess = !running && socket.source === STATED_DEFAULT;
  const clue = isGuess && (await run.host.target.stat('/etc/crio')) ? 'crio' : (running?.name ?? '');
  const program = identifyRuntime(clue, socket.value)?.program;
  if (program === 'crio') return setUpCrio(run, registries);
  if (program === 'containerd') {
    const containerd = { socket: socket.value, running, isInstalling: request.isInstalling };
    return setUpContainerd(run, registries, containerd, `${kubeletFolder}/config.json`);
  }
  const message = `\`registries\` is for containerd and CRI-O, and the runtime at ${socket.value} is neither`;
  throw blocked(message, "Take the field out, and put its settings into that runtime's own config.");
}

/** containerd 1.x pulls it with no login that could get a token, so nodeboot pulls it first. */
function pauseImage(registries: Registries, request: RegistriesRequest, running: Running): Resource[] {
  const { config, socket, ignoredChecks } = request;
  const image = digString(running?.config, 'sandboxImage');
  if (!image || !ignoredChecks || loginsFor(registries, image).length === 0) return [];
  const policy = nodeDocumentOf(config).nodeRegistration ?? {};
  return [resource('late-image', 'images/pause', { socket: socket.value, images: [image], policy, ignoredChecks })];
}

const withoutLogins = (registries: Registries): Registries =>
  Object.fromEntries(Object.entries(registries).map(([host, { login, ...open }]) => [host, open]));

/** containerd may read its files at any moment, and must find each one that another names. */
const inOrder = (resources: Resource[]): Resource[] =>
  resources.map((item, index) => ({ ...item, needs: resources.slice(0, index).map(({ id }) => id) }));
