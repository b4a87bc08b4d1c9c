// Runs one step: one action, or two at once, and then the invariants.
import { rolloutHistory } from '../../src/index.ts';
import { disturb } from '../helpers/disturb.js';
import { pass } from '../helpers/fake-clock.js';
import { outcome } from '../helpers/fake-control-plane.js';
import { votersDown } from '../helpers/fake-ha.js';
import { resultOf } from '../helpers/fake-upgrade.js';
import { ACTIONS } from './actions/actions.js';
import { checkBackups } from './backups.js';
import { checkData } from './data.js';
import { isNode } from './hosts.js';
import { checkOutcome, stateOf } from './outcomes.js';
import { differences, runningSettings } from './settings.js';

const SLOW_MS = 20_000;

/** Gives how each action ended. A step that is not possible, as in a sequence that is being shrunk, does nothing. */
export async function runStep(site, step) {
  const parts = step.split(' & ').map((text) => parsePart(site, text));
  if (!parts.every(({ action, host }) => action.hosts(site).includes(host))) return 'not possible';
  site.past.push(parts[0].name);
  // The client writes.
  await pass(250);
  for (const part of parts) part.command = await part.action.prepare(site, part.host, part.words);
  const commands = parts.filter(({ command }) => command);
  const before = Object.fromEntries(site.present().map((host) => [host.name, stateOf(host)]));

  let isOver = false;
  const endSlowness = parts.length > 1 && slowFirstEtcd(site);
  await Promise.all(commands.map((part) => runCommand(site, part, () => isOver).finally(() => (isOver = true))));
  if (endSlowness) endSlowness();
  await checkBackups(site);
  for (const { command, result } of commands) await command.ended?.(result);
  await site.settle();
  for (const part of commands.filter(({ result }) => result))
    await checkOutcome(site, { ...part, isAlone: parts.length === 1 }, before);
  noteChanges(site, commands, before);
  if (commands.length > 0) await noteRevision(site);

  for (const host of site.present()) await (isNode(host) ? host.daemon.wake() : host.daemon.stop());
  await site.settle();
  await checkData(site);
  await checkBackups(site);
  return commands.map(describe).join(' & ');
}

/** `cp2 renew late kill@3` begins when a member of etcd goes down, and is killed before its change number 3. */
function parsePart(site, text) {
  const [hostName, name, ...words] = text.split(' ');
  if (!ACTIONS[name]) throw new Error(`The model has no action "${name}"`);
  const killAt = Number(/ kill@(\d+)/.exec(text)?.[1]);
  return { name, action: ACTIONS[name], host: site.hosts[hostName], words, killAt, isLate: words.includes('late') };
}

/** The first member to restart takes as long as with a large database, which gives the other action time to meet it. */
function slowFirstEtcd(site) {
  let first;
  for (const host of site.present()) host.podDelay = (name) => name === 'etcd' && (first ??= host) === host && SLOW_MS;
  return () => site.present().forEach((host) => (host.podDelay = () => 0));
}

async function runCommand(site, part, isOtherOver) {
  const { host, command, killAt, isLate } = part;
  const countDown = () => votersDown(site.world, site.cluster.etcd).length;
  if (isLate) for (const down = countDown(); !isOtherOver() && countDown() <= down;) await pass(100);

  const run = command.run ?? (() => resultOf(host, command.line));
  Object.assign(part, await disturb(host, 'kill', (_, index) => index === killAt, run));
  if (!part.struck || !command.mustFinish) return;
  await pass(20_000);
  part.result = await run();
}

/** Keeps, for `rollback`, how each host was before the operator's last change of it, where the model can be sure. */
function noteChanges(site, commands, before) {
  for (const { action, host, command, result, struck } of commands.filter(({ action }) => !action.keepsNoHistory))
    for (const changed of action.reachesAllNodes ? site.present() : [host]) {
      const { settings, isUnfinished, isMember } = before[changed.name];
      const isSure = commands.length === 1 && result?.exitCode === 0 && !struck && !isUnfinished;
      const hasChanged = isMember && differences('', runningSettings(changed), settings).length > 0;
      const change = hasChanged && !action.goesBack && { settings, isRollout: action.reachesAllNodes };
      changed.lastChange = isSure && (command.change ?? change);
    }
}

/** Keeps, for `rollout undo`, what the cluster stores under the number that its history gives to that. */
async function noteRevision(site) {
  const [[host], stored] = [site.mustServe(), await site.stored()];
  const { revisions } = host && stored ? await outcome(host.run(rolloutHistory)) : {};
  if (revisions) site.cluster.revisions.set(revisions.at(-1).number, stored);
}

const describe = ({ struck, result }) =>
  [struck && `killed before "${struck}"`, result && (result.error ? `${result.exitCode} ${result.error.code}` : 'ok')]
    .filter(Boolean)
    .join(', then ');
