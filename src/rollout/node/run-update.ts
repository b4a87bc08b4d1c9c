// A node's side of a rollout: it answers when it is its turn, and says at all times what it has.
import * as z from 'zod/mini';
import type { Api } from '../../kube/api.ts';
import type { Node } from '../../kube/objects.ts';
import { readUnfinished } from '../../engine/journal.ts';
import { type Format, readStored } from '../../engine/stored.ts';
import { askForNode } from '../../node/cluster-connection.observe.ts';
import { RESOURCE_KINDS } from '../../registry/kinds.ts';
import { type Announcement, DAEMON_ANNOTATION, type Report, annotationsOf, pendingUpdate } from '../node-labels.ts';
import { retryWhileStarting } from '../retry.ts';
import { type Rollout, readRollout, rolloutSchema } from '../record.ts';
import { isRevived } from '../restored.apply.ts';
import { type Run, clientOf, recordChanges } from '../../engine/run.ts';
import { isUsable, readIdentity } from '../../state/identity.ts';
import { stateText } from '../../state/state.ts';
import { NodebootError, messageOf } from '../../support/errors.ts';
import { NODE_UPDATE_FILE } from '../../support/paths.ts';
import { maskSecrets } from '../../support/secrets.ts';
import { cut } from '../../support/text.ts';
import { inBackground, sleep, withAbort, withDeadline } from '../../support/waiting.ts';
import { sendReport } from './report.apply.ts';
import { readParticipant } from './participant.observe.ts';

/** turn.json: a change that has begun. It may take the API server away, which the node would otherwise ask for it. */
interface SavedTurn {
  version: 1;
  rollout: Rollout;
  /** Its outcome, until the cluster has that. */
  report?: Report;
}

const FORMAT: Format = {
  version: 1,
  schema: () => z.object({ version: z.literal(1), rollout: rolloutSchema(), report: z.optional(z.looseObject({})) }),
  hint: 'Remove it, and reload the daemon.',
};

const API_WAIT_MS = 60_000;
// A rollout passes over a node that says nothing.
const QUIET_MS = 5000;

/** Takes the node's turn if it has one, or finishes one that was cut short. Gives the Node, if the cluster answers. */
export async function runPendingUpdate(run: Run): Promise<Node | undefined> {
  const { target } = run.host;
  const saved = await readStored<SavedTurn>(target, NODE_UPDATE_FILE, FORMAT);
  if (saved?.report) await deliver(run, saved.report);
  else if (saved && (await readUnfinished(target, RESOURCE_KINDS))) return apply(run, saved.rollout);
  else if (saved) await target.remove(NODE_UPDATE_FILE);

  const identity = await readIdentity(target, undefined);
  const seen = isUsable(identity) ? await askForNode(run, identity.access, identity.nodeName).catch(() => {}) : {};
  const node = seen?.node;
  const turn = pendingUpdate(node);
  if (!turn || !(await readParticipant(run)).announcement.takesPart) return node;
  const rollout = await asNode(run, async (api, name, signal) => {
    const stored = await readRollout(api, signal);
    return stored && !(await isRevived(api, name, stored, signal)) ? stored.rollout : undefined;
  });
  if (rollout?.id !== turn.id) return node;
  return turn.step === 'apply' ? apply(run, rollout) : prepare(run, rollout);
}

export async function announce(run: Run, announcement: Announcement, node: Node | undefined): Promise<void> {
  const isKnown =
    node?.metadata?.annotations?.[DAEMON_ANNOTATION] === annotationsOf({ announcement })[DAEMON_ANNOTATION];
  if (node && !isKnown) await send(run);
}

async function prepare(run: Run, rollout: Rollout): Promise<Node> {
  const { id } = rollout;
  run.reporter.step(`Preparing for the rollout ${id}`);
  let acknowledging: Promise<unknown> | undefined;
  const report = await withAbort(run.signal, (signal) => {
    const acknowledge = (): unknown => (acknowledging = send(run, { id, state: 'preparing' }));
    void inBackground(sleep(QUIET_MS, signal).then(acknowledge));
    return reporting(run, id, async () => {
      const { prepareNode } = await import('./change-node.ts');
      const { drain, room } = await prepareNode(run, rollout, await readParticipant(run));
      return { state: 'prepared', drain, room };
    });
  });
  await acknowledging?.catch(() => {});
  return send(run, report);
}

async function apply(run: Run, rollout: Rollout): Promise<Node> {
  const save = (report?: Report): Promise<void> =>
    run.host.target.write(NODE_UPDATE_FILE, stateText({ version: 1, rollout, report }), 0o600);
  run.reporter.step(`Taking this node's turn in the rollout ${rollout.id}`);
  const report = await reporting(run, rollout.id, async () => {
    await save();
    const { changeNode } = await import('./change-node.ts');
    const result = await changeNode(run, rollout, await readParticipant(run));
    recordChanges(run, result.changes);
    return { state: 'done', note: result.note };
  });
  // On a full disk, the rollout must still hear of the failure.
  await save(report).catch(() => {});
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
    run.reporter.warn(`The rollout ${id} has failed here. ${message}`);
    return { id, state: 'failed', error: { code, message, hint: advice } };
  }
}

async function send(run: Run, report?: Report): Promise<Node> {
  const { announcement } = await readParticipant(run);
  return asNode(run, (api, name, signal) => sendReport(api, name, { report, announcement }, signal));
}

type Call<T> = (api: Api, name: string, signal: AbortSignal) => Promise<T>;

/** With the credentials and the server that the node has now, which its turn may have changed. */
async function asNode<T>(run: Run, call: Call<T>): Promise<T> {
  const identity = await readIdentity(run.host.target, undefined);
  if (!isUsable(identity))
    throw new NodebootError('CREDENTIALS_INVALID', 'This node has no certificate', "'nodeboot status' says more.");
  return withDeadline(run.signal, API_WAIT_MS, (signal) =>
    retryWhileStarting({ ...run, signal }, () => call(clientOf(run, identity.access), identity.nodeName, signal)),
  );
}
