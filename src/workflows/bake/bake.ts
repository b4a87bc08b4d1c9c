import type { Config } from '../../config/config.ts';
import { discoverySpecOf } from '../../config/discovery-spec.ts';
import { runSpecOf } from '../../config/run-spec.ts';
import type { Facts } from '../../detect/facts.ts';
import { detectKubelet } from '../../detect/kubelet.ts';
import { parseFlags } from '../../kubelet/flag.ts';
import { validateFlags } from '../../kubelet/validate.ts';
import type { Change, DesiredFile } from '../../plan/changes.ts';
import { diffFiles } from '../../plan/diff.ts';
import { enforce } from '../../preflight/preflight.ts';
import { NodebootError } from '../../support/errors.ts';
import { type Finding, STATED_DEFAULT, fail, pass, warn } from '../../support/findings.ts';
import * as paths from '../../support/paths.ts';
import { changeHost } from '../change-host.ts';
import { renderNode } from '../node/render.ts';
import { requestNode } from '../node/survey.ts';
import { trialKubelet } from '../node/trial.ts';
import { type Context, type Result, type Run, runWorkflow } from '../run.ts';
import { imageHost } from './image-host.ts';
import { provideImages } from './images.ts';
import { checkAnonymous } from './secrets.ts';
import { daemonFiles } from './units.ts';

export interface BakeOptions {
  /** Whose images to pull. By default a worker's, unless the config makes a control plane. */
  role?: 'worker' | 'control-plane';
  /** Change nothing, and fail unless the image is as a bake would leave it. */
  verify?: boolean;
  dryRun?: boolean;
  /** The words that start nodeboot in the image, for the daemon's unit. By default it is looked for there. */
  command?: string[];
}

/** Prepares a machine image, so that a host which boots from it needs only a config to become a node. */
export function bake(config: Config, context: Context, options: BakeOptions = {}): Promise<Result> {
  const { verify = false, dryRun = false } = options;
  const makesControlPlane = config.command === 'init' || config.documents.JoinConfiguration?.controlPlane;
  const role = options.role ?? (makesControlPlane ? 'control-plane' : 'worker');
  return runWorkflow(context, runSpecOf(config).timeoutMs, async (builder) => {
    const run = { ...builder, host: await imageHost(builder.host) };
    const { target } = run.host;
    const checks = (run.result.checks = await checkAnonymous(target, config));
    refuse(checks);

    const { files, findings, kubeletVersion } = await planImage(run, config, role, options.command);
    const changes = await diffFiles(target, [...files, { path: paths.NO_JOIN_FILE, absent: true }]);
    // A tree may get its programs later in the build, and --verify is for the end of it.
    const isUnfinished = target.root !== '/' && !verify;
    checks.push(...findings.map((finding) => (isUnfinished ? leniently(finding) : finding)));
    if (verify) checks.push(...checkUnchanged(changes), ...(await checkMachineId(run)));
    else refuse(checks);

    const missing = verify ? 'fail' : dryRun ? 'list' : 'pull';
    if (kubeletVersion) checks.push(...(await provideImages(run, config, { role, kubeletVersion, missing })));
    refuse(checks);
    enforce(checks, run.reporter);
    if (verify) return;

    const reload: Change[] =
      changes.length > 0 && (await run.host.initSystem()) ? [{ action: 'reload', target: 'systemd' }] : [];
    await changeHost(run, { dryRun }, (transaction) => transaction.apply([...changes, ...reload]));
    if (dryRun) return;
    await target.remove(paths.RESULT_FILE);
    for (const folder of [paths.LOCK_FOLDER, paths.RUN_FOLDER, paths.STATE_FOLDER]) await target.remove(folder);
  });
}

/** Renders a node as a host from this image would, and keeps the files that are the same on all such hosts. */
async function planImage(
  run: Run,
  config: Config,
  role: 'worker' | 'control-plane',
  command: string[] | undefined,
): Promise<{ files: DesiredFile[]; findings: Finding[]; kubeletVersion: string | undefined }> {
  const { target } = run.host;
  discoverySpecOf(config);
  const standalone = config.documents.NodebootConfiguration?.standalone;
  let request = await requestNode(run, config, { role: standalone ? 'standalone' : role, configureOnly: true });
  const kubelet = await detectKubelet(run.host, request.spec.given.kubeletVersion);
  run.result.facts = kubelet.facts;
  const { kubeletPath, kubeletVersion } = kubelet.facts;
  const isKnown = kubeletVersion.source !== STATED_DEFAULT;
  if (!isKnown) request = { ...request, spec: { ...request.spec, extraArgs: [], kubeletConfig: {} } };

  const stand = <T>(value: T): { value: T; source: string } => ({ value, source: STATED_DEFAULT });
  const facts: Facts = {
    ...kubelet.facts,
    hostname: stand('node'),
    nodeName: stand('node'),
    initSystem: stand('systemd'),
    criSocket: request.spec.given.criSocket ?? stand('unix:///run/containerd/containerd.sock'),
    systemdResolved: stand(false),
    resolvConf: stand(paths.DEFAULT_RESOLV_CONF),
  };
  // The result of this rendering describes no real host, and is kept out of bake's own.
  const rendering = { ...run, result: { ...run.result } };
  const node = await renderNode(rendering, request, facts, {});
  const flags = parseFlags(node.commandLine.slice(1));
  const problems = isKnown ? validateFlags(flags, kubeletVersion.value) : [];
  // The kubelet reads its config through /proc, which a chroot may lack, and would open these files on the builder.
  const opensFiles = flags.some(({ name }) => /^(config-dir|image-credential-provider-config)$/.test(name));
  const canTry = target.root === '/' ? await target.stat('/proc/self') : !opensFiles;
  if (canTry && problems.length === 0 && kubeletPath.source !== STATED_DEFAULT)
    await trialKubelet(rendering, request, node);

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
  return [
    fail(
      'InitSystem',
      'The image boots with OpenRC, and bake writes units for systemd',
      "Run 'nodeboot join' at first boot.",
    ),
  ];
}

const leniently = (finding: Finding): Finding =>
  finding.outcome === 'fail' && ['KubeletVersion', 'Daemon'].includes(finding.check)
    ? { ...finding, outcome: 'warn' }
    : finding;

const checkUnchanged = (changes: Change[]): Finding[] =>
  changes.length === 0
    ? [pass('Files', 'The units, sysctls and modules are in place')]
    : changes.map(({ action, target }) => fail('Files', `A bake would ${action} ${target}`, "Run 'nodeboot bake'."));

async function checkMachineId({ host: { target } }: Run): Promise<Finding[]> {
  if (!/^[\da-f]{32}/.test((await target.read('/etc/machine-id')) ?? '')) return [];
  return [
    warn('MachineID', 'Every host would have the ID in /etc/machine-id', "End the build with ': >/etc/machine-id'."),
  ];
}

// Unlike a preflight check, none of these can be ignored.
function refuse(checks: Finding[]): void {
  const failures = checks.filter(({ outcome }) => outcome === 'fail');
  if (failures.length === 0) return;
  throw new NodebootError(
    'IMAGE_UNFIT',
    failures.map(({ check, message }) => `[${check}] ${message}`).join('\n'),
    [...new Set(failures.map(({ hint }) => hint))].join('\n'),
  );
}
