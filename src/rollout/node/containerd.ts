// A node's part in `rollout --containerd-version`.
import { configInUse } from '../../config/stored.ts';
import { CONTAINERD_SERVICE } from '../../engine/ids.ts';
import type { Resource } from '../../engine/resource.ts';
import type { Result, Run } from '../../engine/run.ts';
import type { Session } from '../../engine/session.ts';
import { whileLocked } from '../../etcd/disruption-lock.ts';
import type { Subject } from '../../health/subject.observe.ts';
import { openBundle } from '../../install/bundle/read.observe.ts';
import { settingsOfConfig } from '../../install/containerd-files.render.ts';
import { chooseGoal } from '../../install/goal.observe.ts';
import { observeInstall } from '../../install/install.observe.ts';
import { downloadResources, softwareResources } from '../../install/install.render.ts';
import { observeLinks } from '../../install/links.observe.ts';
import { withStore } from '../../install/prune.apply.ts';
import { resource } from '../../registry/kinds.ts';
import { digString } from '../../support/data.ts';
import { NodebootError } from '../../support/errors.ts';
import { CONTAINERD_CONFIG, DEFAULT_CRI_SOCKET } from '../../support/paths.ts';
import type { Rollout } from '../record.ts';
import { readParticipant } from './participant.observe.ts';
import { withTaskSession } from './task-session.ts';

export const downloadContainerd = (run: Run, rollout: Rollout, version: string): Promise<Result> =>
  withTaskSession(run, rollout, (session, subject) => download(session, subject, version));

export const replaceContainerd = (run: Run, rollout: Rollout, version: string): Promise<Result> =>
  withTaskSession(run, rollout, (session, subject) =>
    withStore(session, async () => convergeRuntime(session, subject, await download(session, subject, version))),
  );

export const restartContainerd = (session: Session, subject: Subject, reason: string): Promise<unknown> =>
  convergeRuntime(session, subject, [resource('containerd', CONTAINERD_SERVICE, { sources: [], reason })]);

/** Gives the resources that put the release to use. */
async function download(session: Session, { state }: Subject, version: string): Promise<Resource[]> {
  const { containerdSource: source } = await readParticipant(session);
  if (!source || !state)
    throw new NodebootError('INSTALL_BLOCKED', "Its containerd is not nodeboot's to replace", 'Upgrade it there.');
  const bundle = source.bundle && (await openBundle(session, source.bundle));
  const goal = await chooseGoal(session, configInUse(state), bundle, {});
  const spec = { ...source, named: { containerd: version }, only: 'containerd' as const };
  const installation = { ...(await observeInstall(session, spec, goal, bundle)), imports: undefined };
  await session.prepare(downloadResources(installation));
  return softwareResources(installation, await observeLinks(session, installation.releases));
}

/** A control plane holds the lock, since a runtime that fails may take its pods with it. */
async function convergeRuntime(session: Session, subject: Subject, resources: Resource[]): Promise<unknown> {
  const { pauseImage } = settingsOfConfig((await session.host.target.read(CONTAINERD_CONFIG)) ?? '');
  const cgroupDriver = digString(subject.config, 'cgroupDriver') ?? 'systemd';
  const fields = { socket: DEFAULT_CRI_SOCKET, cgroupDriver, pauseImage, needs: [CONTAINERD_SERVICE] };
  const converge = (): Promise<unknown> => session.converge([...resources, resource('pod-start', 'pod-start', fields)]);
  const disruption = { stopsEtcd: true, isRepair: !!session.unfinished() };
  return subject.role === 'control-plane' ? whileLocked(session, disruption, converge) : converge();
}
