// A node's side of a rollout: it does the step that its label asks for, and always announces which settings it has.
import * as z from 'zod/mini';
import { readUnfinished } from '../../engine/journal.ts';
import { type Run, clientOf, recordChanges } from '../../engine/run.ts';
import { type Format, readStored } from '../../engine/stored.ts';
import type { Probe } from '../../health/diagnose.ts';
import type { Files } from '../../host/files.ts';
import type { Api } from '../../kube/api.ts';
import { withFailover } from '../../kube/failover.ts';
import type { Node } from '../../kube/objects.ts';
import { askForNode } from '../../node/cluster-connection.observe.ts';
import { RESOURCE_KINDS } from '../../registry/kinds.ts';
import { routesOf } from '../../state/admin.ts';
import { isUsable, readIdentity } from '../../state/identity.ts';
import { stateText } from '../../state/state.ts';
import { NodebootError, messageOf } from '../../support/errors.ts';
import { NODE_UPDATE_FILE } from '../../support/paths.ts';
import { maskSecrets } from '../../support/secrets.ts';
import { cut } from '../../support/text.ts';
import { inBackground, sleep, withAbort } from '../../support/waiting.ts';
import { callerOf } from '../api-retry.ts';
import { type Announcement, DAEMON_ANNOTATION, type Report, pendingUpdate } from '../node-labels.ts';
import { type Rollout, readRollout, rolloutSchema, withoutPastTask } from '../record.ts';
import { isRevived } from '../restored.apply.ts';
import { readParticipant } from './participant.observe.ts';
import { sendReport } from './report.apply.ts';
import { applyStep, prepareStep } from './steps.ts';

/** An update that has begun. It is kept on the host, because it may take the API server away. */
interface SavedUpdate {
  rollout: Rollout;
  /** The outcome, until the cluster has it. */
  report?: Report;
  /** For a reboot: the boot that it is to end, and when the daemon first ran in the next one. */
  bootId?: string;
  backAt?: number;
}

const FORMAT: Format = {
  version: 1,
  schema: () => z.object({ version: z.literal(1), rollout: rolloutSchema(), report: z.optional(z.looseObject({})) }),
  hint: 'Remove it, and reload the daemon.',
};

const saveUpdate = (files: Files, update: SavedUpdate): Promise<void> =>
  files.write(NODE_UPDATE_FILE, stateText({ version: 1, ...update }), 0o600);

// A rollout goes on without a silent node, so a preparation that takes this long is acknowledged.
const QUIET_MS = 5000;

/** Does the step that a rollout asks for, or finishes an update that was cut short. Gives the Node, if the cluster answers. */
export async function runPendingUpdate(run: Run): Promise<Node | undefined> {
  const { target } = run.host;
  const saved = await readStored<SavedUpdate>(target, NODE_UPDATE_FILE, FORMAT);
  const awaitsProof = await hasRebooted(run, saved);
  if (saved?.report) await deliver(run, saved.report);
  else if (saved && !awaitsProof && (await readUnfinished(target, RESOURCE_KINDS))) return apply(run, saved.rollout);
  else if (saved && !awaitsProof) await target.remove(NODE_UPDATE_FILE);

  const identity = await readIdentity(target, undefined);
  const asked = isUsable(identity) ? await askForNode(run, identity.access, identity.nodeName).catch(() => {}) : {};
  const node = asked?.node;
  const update = pendingUpdate(node);
  if (!update || (awaitsProof && update.id === saved?.rollout.id && update.step === 'apply')) return node;
  if (!(await readParticipant(run)).announcement.takesPart) return node;
  const rollout = await asNode(run, async (api, name, signal) => {
    const stored = await readRollout(api, signal);
    return stored && !(await isRevived(api, name, stored, signal)) ? withoutPastTask(stored.rollout) : undefined;
  });
  if (rollout?.id !== update.id) return node;
  if (awaitsProof) await target.remove(NODE_UPDATE_FILE);
  return update.step === 'apply' ? apply(run, rollout) : prepare(run, rollout);
}

const hasRebooted = async ({ host }: Run, saved: SavedUpdate | undefined): Promise<boolean> =>
  !!saved?.bootId && !saved.report && saved.bootId !== (await host.system.identity()).bootId;

/**
 * Ends the update of a node that has rebooted, once the cluster knows the new boot and no probe finds a `fault`, or
 * when its time is up. Says whether it is still waiting.
 */
export async function proveReboot(run: Run, node: Node | undefined, fault: Probe | undefined): Promise<boolean> {
  const { target, system } = run.host;
  const saved = await readStored<SavedUpdate>(target, NODE_UPDATE_FILE, FORMAT);
  if (!saved || !(await hasRebooted(run, saved))) return false;
  const { rollout, backAt = Date.now() } = saved;
  const isKnown = node?.status?.nodeInfo?.bootID === (await system.identity()).bootId;
  const cause = fault?.observed ?? (isKnown ? undefined : 'Its kubelet has not reported to the cluster');
  if (cause && Date.now() - backAt < rollout.pace.timeoutMs) {
    if (!saved.backAt) await saveUpdate(target, { ...saved, backAt });
    return true;
  }
  const message = `It has rebooted, and is not healthy. ${cause}`;
  const error = { code: 'CHANGES_KEPT', message, hint: fault?.hint ?? "Run 'nodeboot status' there." };
  const report: Report = cause ? { id: rollout.id, state: 'failed', error } : { id: rollout.id, state: 'done' };
  await saveUpdate(target, { rollout, report });
  await deliver(run, report);
  return false;
}

export async function announce(run: Run, announcement: Announcement, node: Node | undefined): Promise<void> {
  const isKnown = node?.metadata.annotations?.[DAEMON_ANNOTATION] === JSON.stringify(announcement);
  if (node && !isKnown) await send(run);
}

async function prepare(run: Run, rollout: Rollout): Promise<Node> {
  const { id } = rollout;
  run.reporter.step(`Preparing for the rollout ${id}`);
  let acknowledging: Promise<unknown> | undefined;
  const report = await withAbort(run.signal, (signal) => {
    const acknowledge = (): unknown => (acknowledging = send(run, { id, state: 'preparing' }));
    void inBackground(sleep(QUIET_MS, signal).then(acknowledge));
    return reporting(run, id, () => prepareStep(run, rollout));
  });
  await acknowledging?.catch(() => {});
  return send(run, report);
}

async function apply(run: Run, rollout: Rollout): Promise<Node> {
  run.reporter.step(`Updating this node for the rollout ${rollout.id}`);
  const report = await reporting(run, rollout.id, async () => {
    const bootId = rollout.task?.reboot && (await run.host.system.identity()).bootId;
    await saveUpdate(run.host.target, { rollout, bootId });
    const result = await applyStep(run, rollout);
    recordChanges(run, result.changes);
    return { state: 'done', note: result.note };
  });
  // On a full disk, the rollout must still hear of the failure.
  await saveUpdate(run.host.target, { rollout, report }).catch(() => {});
  return deliver(run, report);
}

async function deliver(run: Run, report: Report): Promise<Node> {
  const node = await send(run, report);
  await run.host.target.remove(NODE_UPDATE_FILE);
  return node;
}

/** A failure is the rollout's to deal with. A daemon that is being stopped has undone its work, and says nothing. */
async function reporting(run: Run, id: string, work: () => Promise<Omit<Report, 'id'>>): Promise<Report> {
  try {
    return { id, ...(await work()) };
  } catch (error) {
    if (run.signal.aborted) throw error;
    const { code = 'INTERNAL', hint = '' } = error instanceof NodebootError ? error : {};
    const [message, advice] = [messageOf(error), hint].map((text) => cut(maskSecrets(text), 3000)) as [string, string];
    run.reporter.warn(`The rollout ${id} has failed here. ${message}`, 'SETTING_PENDING');
    return { id, state: 'failed', error: { code, message, hint: advice } };
  }
}

async function send(run: Run, report?: Report): Promise<Node> {
  const { announcement } = await readParticipant(run);
  return asNode(run, (api, name, signal) => sendReport(api, name, { report, announcement }, signal));
}

/** With the credentials and the server that the node has now, which its update may have changed. */
async function asNode<T>(run: Run, call: (api: Api, name: string, signal: AbortSignal) => Promise<T>): Promise<T> {
  const identity = await readIdentity(run.host.target, undefined);
  if (!isUsable(identity))
    throw new NodebootError('CREDENTIALS_INVALID', 'This node has no certificate', "'nodeboot status' says more.");
  const routes = await routesOf(run.host.target, identity.access);
  return callerOf(
    run,
    withFailover(routes.map((access) => clientOf(run, access))),
  )((api, signal) => call(api, identity.nodeName, signal));
}
