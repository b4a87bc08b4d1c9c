// A node's side of a rollout: it answers when it is its turn, and says at all times what it has.
import * as z from 'zod/mini';
import type { Api } from '../../kube/api.ts';
import type { Node } from '../../kube/objects.ts';
import { readUnfinished } from '../../engine/journal.ts';
import { type Format, readStored } from '../../engine/stored.ts';
import { askForNode } from '../../node/cluster-connection.observe.ts';
import { RESOURCE_KINDS } from '../../registry/kinds.ts';
import { DAEMON_ANNOTATION, type Report, annotationsOf, answer, pendingTurn } from '../node-labels.ts';
import { retryWhileStarting } from '../retry.ts';
import { type Rollout, readRollout, rolloutSchema } from '../record.ts';
import { isRevived } from '../restored.apply.ts';
import { clientOf, recordChanges } from '../../engine/run.ts';
import { isUsable, readIdentity } from '../../state/identity.ts';
import { stateText } from '../../state/state.ts';
import { NodebootError, messageOf } from '../../support/errors.ts';
import { TURN_FILE } from '../../support/paths.ts';
import { maskSecrets } from '../../support/secrets.ts';
import { cut } from '../../support/text.ts';
import { inBackground, sleep, withAbort, withDeadline } from '../../support/waiting.ts';
import { readParticipant } from './participant.observe.ts';
import type { Pass } from '../../daemon/report.ts';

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
export async function takeTurn(pass: Pass): Promise<Node | undefined> {
  const { target } = pass.host;
  const saved = await readStored<SavedTurn>(target, TURN_FILE, FORMAT);
  if (saved?.report) await deliver(pass, saved.report);
  else if (saved && (await readUnfinished(target, RESOURCE_KINDS))) return apply(pass, saved.rollout);
  else if (saved) await target.remove(TURN_FILE);

  const identity = await readIdentity(target, undefined);
  const seen = isUsable(identity) ? await askForNode(pass, identity.access, identity.nodeName).catch(() => {}) : {};
  const node = seen?.node;
  const turn = pendingTurn(node);
  if (!turn || !(await readParticipant(pass)).announcement.takesPart) return node;
  const rollout = await asNode(pass, async (api, name, signal) => {
    const stored = await readRollout(api, signal);
    return stored && !(await isRevived(api, name, stored, signal)) ? stored.rollout : undefined;
  });
  if (rollout?.id !== turn.id) return node;
  return turn.step === 'apply' ? apply(pass, rollout) : prepare(pass, rollout);
}

export async function announce(pass: Pass, node: Node | undefined): Promise<void> {
  const { announcement, turnWatch } = await readParticipant(pass);
  pass.report.turnWatch = turnWatch;
  const isKnown =
    node?.metadata?.annotations?.[DAEMON_ANNOTATION] === annotationsOf({ announcement })[DAEMON_ANNOTATION];
  if (node && !isKnown) await send(pass);
}

async function prepare(pass: Pass, rollout: Rollout): Promise<Node> {
  const { id } = rollout;
  pass.reporter.step(`Preparing for the rollout ${id}`);
  let acknowledging: Promise<unknown> | undefined;
  const report = await withAbort(pass.signal, (signal) => {
    const acknowledge = (): unknown => (acknowledging = send(pass, { id, state: 'preparing' }));
    void inBackground(sleep(QUIET_MS, signal).then(acknowledge));
    return reporting(pass, id, async () => {
      const { prepareNode } = await import('./change-node.ts');
      const { drain, room } = await prepareNode(pass, rollout, await readParticipant(pass));
      return { state: 'prepared', drain, room };
    });
  });
  await acknowledging?.catch(() => {});
  return send(pass, report);
}

async function apply(pass: Pass, rollout: Rollout): Promise<Node> {
  const save = (report?: Report): Promise<void> =>
    pass.host.target.write(TURN_FILE, stateText({ version: 1, rollout, report }), 0o600);
  pass.reporter.step(`Taking this node's turn in the rollout ${rollout.id}`);
  const report = await reporting(pass, rollout.id, async () => {
    await save();
    const { changeNode } = await import('./change-node.ts');
    const result = await changeNode(pass, rollout, await readParticipant(pass));
    recordChanges(pass, result.changes);
    return { state: 'done', note: result.note };
  });
  // On a full disk, the rollout must still hear of the failure.
  await save(report).catch(() => {});
  return deliver(pass, report);
}

async function deliver(pass: Pass, report: Report): Promise<Node> {
  const node = await send(pass, report);
  await pass.host.target.remove(TURN_FILE);
  return node;
}

/** A failure is the rollout's to deal with. A daemon that is being stopped has undone its work, and says nothing. */
async function reporting(pass: Pass, id: string, work: () => Promise<Omit<Report, 'id'>>): Promise<Report> {
  try {
    return { id, ...(await work()) };
  } catch (error) {
    if (pass.signal.aborted) throw error;
    const { code = 'INTERNAL', hint = '' } = error instanceof NodebootError ? error : {};
    const [message, advice] = [messageOf(error), hint].map((text) => cut(maskSecrets(text), 3000)) as [string, string];
    pass.reporter.warn(`The rollout ${id} has failed here. ${message}`);
    return { id, state: 'failed', error: { code, message, hint: advice } };
  }
}

async function send(pass: Pass, report?: Report): Promise<Node> {
  const { announcement } = await readParticipant(pass);
  return asNode(pass, (api, name, signal) => answer(api, name, { report, announcement }, signal));
}

type Call<T> = (api: Api, name: string, signal: AbortSignal) => Promise<T>;

/** With the credentials and the server that the node has now, which its turn may have changed. */
async function asNode<T>(pass: Pass, call: Call<T>): Promise<T> {
  const identity = await readIdentity(pass.host.target, undefined);
  if (!isUsable(identity))
    throw new NodebootError('CREDENTIALS_INVALID', 'This node has no certificate', "'nodeboot status' says more.");
  return withDeadline(pass.signal, API_WAIT_MS, (signal) =>
    retryWhileStarting({ ...pass, signal }, () => call(clientOf(pass, identity.access), identity.nodeName, signal)),
  );
}
