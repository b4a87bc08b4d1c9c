import { checkAddons } from '../addons/read.observe.ts';
import type { Config } from '../config/config.ts';
import { discoverySpecOf } from '../config/discovery-spec.ts';
import { bakeMode } from '../config/mode.ts';
import { nodeSpecOf } from '../config/node-spec.ts';
import { runSpecOf } from '../config/run-spec.ts';
import { requireApplicable } from '../engine/compare.ts';
import { type DesiredFile, isFileChange } from '../engine/files.ts';
import type { DryRunOption, Mode } from '../engine/mode.ts';
import type { Resource } from '../engine/resource.ts';
import { type Context, type Result, type Run, runCommand } from '../engine/run.ts';
import { withEngine } from '../engine/session.ts';
import { enforce, requireSoundImage } from '../health/preflight.ts';
import { imageHost } from '../install/image-host.ts';
import { wantsInstall, warnOfUnusedSources } from '../install/install-spec.ts';
import { installBeforeNode } from '../install/install.ts';
import type { Facts } from '../kubelet/facts.ts';
import { parseFlags } from '../kubelet/flag.ts';
import { validateFlags } from '../kubelet/validate.ts';
import { afterInstall } from '../node/detect/host.observe.ts';
import { detectKubelet } from '../node/detect/kubelet.observe.ts';
import type { Installing } from '../node/inputs.ts';
import { observeNode } from '../node/node.observe.ts';
import { validateKubelet } from '../node/preflight/kubelet-validation.observe.ts';
import { requestNode } from '../node/request.observe.ts';
import { RESOURCE_KINDS, fileResource, idsOf, resource } from '../registry/kinds.ts';
import { pullAfterRegistries } from '../runtime/registries/pulls.render.ts';
import { observeRegistries } from '../runtime/registries/registries.observe.ts';
import { type Finding, STATED_DEFAULT, fail, pass, warn } from '../support/findings.ts';
import * as paths from '../support/paths.ts';
import { daemonFiles } from './daemon-files.observe.ts';
import { findImages } from './images.observe.ts';
import { checkAnonymous } from './secrets.observe.ts';

export interface BakeOptions extends DryRunOption {
  /** Whose images to pull. By default a worker's, unless the config makes a control plane. */
  role?: 'worker' | 'control-plane';
  /** Change nothing, and fail unless the image is as a bake would leave it. */
  verify?: boolean;
  /** The words that start nodeboot in the image, for the daemon's unit. By default it is looked for there. */
  command?: string[];
}

/** Prepares a machine image, so that a host which boots from it needs only a config to become a node. */
export function bake(given: Config, context: Context, options: BakeOptions = {}): Promise<Result> {
  const { verify = false } = options;
  const mode = bakeMode(options);
  const makesControlPlane = given.command === 'init' || given.documents.JoinConfiguration?.controlPlane;
  const role = options.role ?? (makesControlPlane ? 'control-plane' : 'worker');
  return runCommand(context, runSpecOf(given).timeoutMs, async (builder) => {
    const run = { ...builder, host: await imageHost(builder.host) };
    const { target } = run.host;
    const checks = (run.result.checks = await checkAnonymous(target, given));
    requireSoundImage(checks);

    await checkAddons(run, target, given);
    warnOfUnusedSources(run.reporter, given);
    const [config, installing] = wantsInstall(given)
      ? await installBeforeNode(builder, given, { ...mode, filesOnly: run.host !== builder.host }, { isImage: true })
      : [given];
    // Until now, a dry run has listed only the changes of an install.
    if (verify && run.result.changed) checks.push(...checkUnchanged(run.result.changes));

    const { files, findings, kubeletVersion } = await planImage({ ...run, mode }, config, {
      ...options,
      role,
      installing,
    });
    // A tree may get its programs later in the build, and --verify is for the end of it.
    const isUnfinished = target.root !== '/' && !verify;
    checks.push(...findings.map((finding) => (isUnfinished ? asWarningIfMissing(finding) : finding)));
    if (!verify) requireSoundImage(checks);
    const images = kubeletVersion ? await findImages(run, config, { role, kubeletVersion, verify }) : undefined;

    const baked = [...files, { path: paths.NO_JOIN_FILE, absent: true as const }].map((file) => fileResource(file));
    const reload = resource('unit-reload', 'systemd', { units: idsOf(baked), needs: idsOf(baked) });
    const registries = await registriesOfImage(run, config, images?.socket, installing);
    const resources = pullAfterRegistries(registries, [...registries, ...(images?.resources ?? []), ...baked, reload]);
    await withEngine(run, RESOURCE_KINDS, mode, async (session) => {
      const plan = await session.compare(resources);
      if (verify) checks.push(...checkUnchanged(plan.changes.filter(isFileChange)), ...(await checkMachineId(run)));
      checks.push(...(images?.findings ?? []));
      requireSoundImage(checks);
      requireApplicable(plan);
      enforce(checks, run.reporter);
      if (!verify) await session.apply(plan);
    });
  });
}

/** `running` is the socket of the runtime, if one answers. */
async function registriesOfImage(
  run: Run,
  config: Config,
  running?: string,
  installing?: Installing,
): Promise<Resource[]> {
  if (!config.documents.NodebootConfiguration?.registries) return [];
  const found = { value: running ?? paths.DEFAULT_CRI_SOCKET, source: STATED_DEFAULT };
  const socket = nodeSpecOf(config).given.criSocket ?? found;
  const isInstalling = installing?.facts.criSocket !== undefined;
  return observeRegistries(run, { config, socket, isLive: running !== undefined, isInstalling, isImage: true });
}

const withoutRegistries = ({ documents, ...config }: Config): Config => ({
  ...config,
  documents: { ...documents, NodebootConfiguration: { ...documents.NodebootConfiguration, registries: undefined } },
});

type Planning = BakeOptions & { installing?: Installing };
type Image = { files: DesiredFile[]; findings: Finding[]; kubeletVersion: string | undefined };

/** Renders a node as a host from this image would, and keeps the files that are the same on all such hosts. */
async function planImage(
  run: Run & { mode: Mode },
  config: Config,
  { role, command, installing }: Planning,
): Promise<Image> {
  const { target } = run.host;
  discoverySpecOf(config);
  const standalone = config.documents.NodebootConfiguration?.standalone;
  let request = await requestNode(run, withoutRegistries(config), standalone ? 'standalone' : role);
  const kubelet = afterInstall(await detectKubelet(run.host, request.spec.given.kubeletVersion), installing);
  run.result.facts = kubelet.facts;
  const { kubeletPath, kubeletVersion } = kubelet.facts;
  const isKnown = kubeletVersion.source !== STATED_DEFAULT;
  if (!isKnown) request = { ...request, spec: { ...request.spec, extraArgs: [], kubeletConfig: {} } };

  const assumed = <T>(value: T): { value: T; source: string } => ({ value, source: STATED_DEFAULT });
  const facts: Facts = {
    ...kubelet.facts,
    hostname: assumed('node'),
    nodeName: assumed('node'),
    initSystem: assumed('systemd'),
    criSocket: request.spec.given.criSocket ?? assumed(paths.DEFAULT_CRI_SOCKET),
    systemdResolved: assumed(false),
    resolvConf: assumed(paths.DEFAULT_RESOLV_CONF),
  };
  // The result of this rendering describes no real host, and is kept out of bake's own.
  const rendering = { ...run, result: { ...run.result } };
  const node = await observeNode(rendering, { ...request, installing }, { facts, findings: [] }, {});
  const flags = parseFlags(node.command.words.slice(1));
  const problems = isKnown ? validateFlags(flags, kubeletVersion.value) : [];
  // The kubelet reads its config through /proc, which a chroot may lack, and would open these files on the builder.
  const opensFiles = flags.some(({ name }) => /^(config-dir|image-credential-provider-config)$/.test(name));
  const canTry = target.root === '/' ? await target.stat('/proc/self') : !opensFiles;
  if (canTry && problems.length === 0 && kubeletPath.source !== STATED_DEFAULT) await validateKubelet(rendering, node);

  const daemon = await daemonFiles(target, target.root === '/' ? command : undefined);
  return {
    files: [...node.files.filter(({ path }) => !path.startsWith(paths.KUBELET_FOLDER)), ...daemon.files],
    findings: [
      ...kubelet.findings,
      ...problems.map((problem) => fail('KubeletCommandLine', problem, 'Take that flag out of that file.')),
      ...daemon.findings,
      ...(await checkSystemd(run)),
    ],
    kubeletVersion: isKnown ? kubeletVersion.value : undefined,
  };
}

async function checkSystemd({ host: { target } }: Run): Promise<Finding[]> {
  if (!(await target.stat('/sbin/openrc-run')) || (await target.stat('/lib/systemd/systemd'))) return [];
  const message = 'The image boots with OpenRC, and bake writes units for systemd';
  return [fail('InitSystem', message, "Run 'nodeboot join' at first boot.")];
}

const asWarningIfMissing = (finding: Finding): Finding =>
  finding.outcome === 'fail' && ['KubeletVersion', 'Daemon'].includes(finding.check)
    ? { ...finding, outcome: 'warn' }
    : finding;

const checkUnchanged = (changes: Result['changes']): Finding[] =>
  changes.length === 0
    ? [pass('Files', 'The units, sysctls and modules are in place')]
    : changes.map(({ action, target }) => fail('Files', `A bake would ${action} ${target}`, "Run 'nodeboot bake'."));

async function checkMachineId({ host: { target } }: Run): Promise<Finding[]> {
  if (!/^[\da-f]{32}/.test((await target.read('/etc/machine-id')) ?? '')) return [];
  const hint = "End the build with ': >/etc/machine-id'.";
  return [warn('MachineID', 'Every host would have the ID in /etc/machine-id', hint)];
}
