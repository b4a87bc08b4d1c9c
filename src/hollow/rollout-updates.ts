// A hollow node's part in a rollout. It answers as a daemon does, and takes the new versions, number of pods and boot ID.
import { randomUUID } from 'node:crypto';
import type { Api } from '../kube/api.ts';
import type { Node } from '../kube/objects.ts';
import { fetchClusterSettings } from '../kube/settings.observe.ts';
import { type Kubelet, disruptionOf } from '../rollout/disruption.ts';
import { sendReport } from '../rollout/node/report.apply.ts';
import { type Announcement, type Report, announcementOf, pendingUpdate } from '../rollout/node-labels.ts';
import { changeOf, readRollout, withoutPastTask } from '../rollout/record.ts';
import { type Task, disruptionOfTask } from '../rollout/task.ts';
import { silentReporter } from '../support/reporter.ts';
import { sleep } from '../support/waiting.ts';
import {
  type KubeletBase,
  flatten,
  kubeletAfter,
  kubeletDigest,
  kubeletVersionAfter,
} from '../upgrade/settings-change.ts';
import { LONGEST_TIMER_MS } from './clock.ts';
import { FIRST_ANNOUNCEMENT, type Machine } from './node-object.ts';
import { type Scope, backgroundTask } from './task.ts';

interface Participant {
  api: Api;
  machine: Machine;
  scope: Scope;
  node(): Node;
  observe(node: Node): void;
  reportStatus(): Promise<void>;
}

/** Gives the function to call whenever the Node has changed. */
export function followRollouts(participant: Participant): () => void {
  const { api, machine, scope } = participant;
  const { signal } = scope;
  // Until its first update, it has whatever the cluster has stored.
  let base: KubeletBase | undefined;
  let prepared: { id: string; next: KubeletBase; from: Kubelet; to: Kubelet; task?: Task } | undefined;

  async function prepare(id: string): Promise<typeof prepared> {
    const stored = await readRollout(api, signal);
    if (stored?.rollout.id !== id) return undefined;
    const rollout = withoutPastTask(stored.rollout);
    const { kubeletConfig: shared } = await fetchClusterSettings(api, { signal, reporter: silentReporter });
    const next = kubeletAfter(changeOf(rollout), { shared, selected: base?.selected });
    const from = { version: machine.config.kubeletVersion, config: flatten(base ?? { shared }) };
    const to = { version: kubeletVersionAfter(rollout.change) ?? from.version, config: flatten(next) };
    return { id, next, from, to, task: rollout.task };
  }

  async function apply({ next, from, to, task }: NonNullable<typeof prepared>): Promise<void> {
    await sleep(Math.min(machine.config.upgradeDelayMs, LONGEST_TIMER_MS), signal);
    if (task) {
      machine.containerdVersion = task.containerdVersion ?? machine.containerdVersion;
      if (task.reboot) machine.bootId = randomUUID();
      return participant.reportStatus();
    }
    const { capacity } = machine.config;
    const pods = to.config.maxPods === from.config.maxPods ? capacity.pods! : String(Number(to.config.maxPods) || 110);
    machine.config = { ...machine.config, kubeletVersion: to.version, capacity: { ...capacity, pods } };
    base = next;
    await participant.reportStatus();
  }

  const announcement = (): Announcement => ({
    ...FIRST_ANNOUNCEMENT,
    ...(machine.containerdVersion && { containerd: machine.containerdVersion }),
    ...(base && { kubelet: kubeletDigest(base), selected: base.selected }),
  });

  const respond = backgroundTask(scope, async () => {
    const update = pendingUpdate(participant.node());
    if (update && (update.step === 'prepare' || prepared?.id !== update.id)) prepared = await prepare(update.id);
    let report: Report | undefined;
    if (update?.step === 'prepare' && prepared) {
      const { from, to, task } = prepared;
      const disruption = task ? disruptionOfTask(task) : disruptionOf(from, to, machine.config.capacity);
      report = { id: update.id, state: task?.reboot === 'if-required' ? 'current' : 'prepared', ...disruption };
    }
    if (update?.step === 'apply' && prepared) {
      await apply(prepared);
      report = { id: update.id, state: 'done' };
    }
    if (report || !announcementOf(participant.node()))
      participant.observe(await sendReport(api, machine.name, { report, announcement: announcement() }, signal));
    if (report?.state === 'done') prepared = undefined;
  });

  return () => {
    if (pendingUpdate(participant.node()) || !announcementOf(participant.node())) respond();
  };
}
