// Whether containerd has what it needs to start a container, which its own status does not say.
import { basename } from 'node:path';
import { type Observation, type Probing, ask, failing, healthy, warning } from '../health/probe.ts';
import { isOutdated } from '../host/system.ts';
import { effectiveSetting } from '../kubelet/configuration.render.ts';
import { COMPONENTS } from '../manifests/static-pod.render.ts';
import { digString } from '../support/data.ts';
import { CONTAINERD_CONFIG } from '../support/paths.ts';
import { driverFromStatus, readWithImports } from './cgroup-driver.observe.ts';
import { withRuntime } from './connection.ts';
import { driverHint, identifyRuntime, restartCommand } from './hints.ts';
import { type RunningContainerd, askContainerd, findAmong, placesOf, tryProgram } from './programs.observe.ts';
import { socketOf } from './runtime.probe.ts';

export async function probeContainers(probing: Probing): Promise<Observation[]> {
  const containerd = await askContainerd(probing);
  if (!containerd) return [];
  const { shim, runc } = containerd.settings;
  const found = await Promise.all([
    checkProgram(probing, containerd, shim, '-v'),
    checkProgram(probing, containerd, runc, '--version'),
    ask(probing, checkDriver, 0.9).then(({ value }) => value),
    ask(probing, (asking) => checkPauseImage(asking, containerd), 0.9).then(({ value }) => value),
    checkReplaced(probing, containerd),
  ]);
  const all = found.filter((item) => item !== undefined);
  const faults = all.filter(({ outcome }) => outcome !== 'pass');
  const watch = [CONTAINERD_CONFIG, ...all.flatMap(({ path }) => path ?? [])];
  const programs = all.map(({ observed }) => observed).join(', ');
  return (faults.length > 0 || !programs ? faults : [healthy(programs)]).map((item) => ({ ...item, watch }));
}

async function checkProgram(
  probing: Probing,
  containerd: RunningContainerd,
  program: string | undefined,
  flag: string,
): Promise<Observation | undefined> {
  const places = program ? placesOf(containerd, program) : [];
  if (!program || places.length === 0) return undefined;
  const path = await findAmong(probing.host.files, places);
  const reinstall = `Install ${program.includes('shim') ? 'containerd' : basename(program)} again`;
  if (!path) {
    const restart = await restartCommand(probing.host, 'containerd');
    const where = program.startsWith('/')
      ? 'does not exist'
      : `is not on containerd's PATH (${containerd.path.join(':')})`;
    const hint = `${reinstall}. If ${CONTAINERD_CONFIG} names the wrong program, correct it and run ${restart}.`;
    return failing(`No container can start: ${program} ${where}`, hint);
  }
  // The shims of other runtimes share no flag that is known to do nothing.
  const { fault } = containerd.settings.runc ? await tryProgram(probing, path, [flag]) : {};
  if (!fault) return healthy(path, undefined, { path });
  return failing(
    `No container can start, since ${path} does not work: ${fault}`,
    `${reinstall}, or repair that file.`,
    { path },
  );
}

/** A runtime that tells the kubelet its driver needs no setting to agree with. */
async function checkDriver(probing: Probing): Promise<Observation | undefined> {
  const { flags, config, runAgain, state } = probing.subject;
  const [status, told] = await withRuntime(probing, socketOf(probing), (cri) =>
    Promise.all([cri.status(), cri.cgroupDriver()]),
  );
  const ofRuntime = driverFromStatus(status.config);
  const ofKubelet = effectiveSetting('cgroup-driver', flags, config);
  if (told || !ofRuntime || !ofKubelet || ofRuntime === ofKubelet) return undefined;
  const restart = await restartCommand(probing.host, 'containerd');
  const follow = state ? ` Or have the kubelet follow: ${runAgain}, without a cgroup driver.` : '';
  return failing(
    `containerd uses the cgroup driver ${ofRuntime} and the kubelet ${ofKubelet}, so pods fail or restart`,
    `${driverHint(identifyRuntime('containerd'), ofKubelet)} Then run ${restart}.${follow}`,
    { breaks: [...COMPONENTS, 'pods', 'kube-proxy', 'drift'] },
  );
}

/** Only a pull can show whether the image is to be had, and the next pod makes one. */
async function checkPauseImage(probing: Probing, { settings }: RunningContainerd): Promise<Observation | undefined> {
  const image = settings.pauseImage ?? (await configuredPauseImage(probing));
  if (!image || (await withRuntime(probing, socketOf(probing), (cri) => cri.hasImage(image)))) return undefined;
  return warning(
    `The pause image ${image} is not on this node, so no pod starts unless containerd can pull it`,
    `Try 'ctr -n k8s.io images pull ${image}', or import it.`,
  );
}

async function configuredPauseImage({ host }: Probing): Promise<string | undefined> {
  const images = [...((await readWithImports(host.files))?.values() ?? [])].map(
    ({ plugins }) =>
      digString(plugins, 'io.containerd.cri.v1.images', 'pinned_images', 'sandbox') ??
      digString(plugins, 'io.containerd.grpc.v1.cri', 'sandbox_image'),
  );
  return images.findLast(Boolean);
}

/** An upgrade replaces the files, and leaves running what was started from them. */
async function checkReplaced({ host }: Probing, containerd: RunningContainerd): Promise<Observation | undefined> {
  const { process, settings } = containerd;
  if (!process || !settings.shim) return undefined;
  const isReplaced = process.args[0]?.startsWith('/')
    ? await isOutdated(host.files, process)
    : process.executable?.endsWith(' (deleted)');
  if (isReplaced) {
    const hint = `Run ${await restartCommand(host, 'containerd')}. Pods go on running.`;
    return warning("containerd's program has been replaced, and the old one still runs", hint);
  }
  const installed = await findAmong(host.files, placesOf(containerd, settings.shim));
  const current = installed && (await host.files.realPath(installed));
  if (!current) return undefined;
  const shims = await Promise.all(
    (await host.system.findProcesses(/^containerd-shim/)).map((pid) => host.system.process(pid)),
  );
  // Docker's containers have shims too.
  const isOld = shims.some(
    (shim) =>
      shim?.executable &&
      shim.args.includes('k8s.io') &&
      basename(shim.args[0]!) === basename(installed) &&
      shim.executable !== current,
  );
  const hint = 'Each pod gets the new shim when it is made anew. Drain the node and reboot it to renew them all.';
  return isOld ? warning(`${installed} has been replaced, and pods still run on the old shim`, hint) : undefined;
}
