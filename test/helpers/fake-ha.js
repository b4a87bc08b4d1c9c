// Three control planes of fake machines that share one etcd, and what shows whether they keep its quorum.
import { renewCertificates } from './commands.js';
import { skip } from './fake-clock.js';
import { AS_CONTROL_PLANE, JOINABLE, configOf, fakeWorld } from './fake-control-plane.js';
import { withDaemons } from './fake-rollout.js';
import { ENCRYPTING, ENCRYPTION_FILE, encryptionConfig } from './fake-secrets.js';
import { during } from './fake-upgrade.js';

const HOUR_MS = 3_600_000;

/** cp1, cp2, cp3 and these workers, with encrypted Secrets and with daemons that take part in rollouts. */
export async function haCluster(t, { version = '1.33.4', workers = [], cluster } = {}) {
  const world = fakeWorld(t);
  const machines = {};
  for (const name of ['cp1', 'cp2', 'cp3', ...workers]) {
    const isWorker = workers.includes(name);
    const files = { '/srv/': '', ...(!isWorker && { [ENCRYPTION_FILE]: encryptionConfig('first') }) };
    const machine = (machines[name] = await world.machine(name, { kubeletVersion: version, files }));
    if (name === 'cp1') await machine.init(JOINABLE, { ClusterConfiguration: { apiServer: ENCRYPTING, ...cluster } });
    else await machine.join(isWorker ? {} : AS_CONTROL_PLANE);
  }
  await world.settle();
  return withDaemons(t, { world, ...machines });
}

/** The names of the voting members of this fake etcd cluster that do not serve. */
export const votersDown = ({ machines }, { members }) =>
  members
    .filter((member) => !member.isLearner)
    .filter((member) => !machines.some(({ pods }) => [pods.running('etcd')].some((etcd) => serves(etcd, member))))
    .map(({ name }) => name);

const serves = (etcd, member) => etcd?.member === member && etcd.isUp();

/** Runs `work`, and gives its result and each set of members that were down together, such as `['cp1', 'cp2+cp3']`. */
export async function outagesDuring(world, work) {
  const { cluster } = world.machines.map(({ pods }) => pods.running('etcd')).find(Boolean);
  const seen = [''];
  const result = await during(work, () => {
    const names = votersDown(world, cluster).join('+');
    if (names !== seen.at(-1)) seen.push(names);
  });
  return { result, outages: seen.filter(Boolean) };
}

/** Days pass, after which the certificates of these machines' etcd and API server are due, but not yet urgent. */
export async function comeDue(...machines) {
  const config = configOf('init', {}, { ClusterConfiguration: { certificateValidityPeriod: '300h' } });
  for (const machine of machines)
    await machine.run((context) => renewCertificates(['etcd-server', 'apiserver'], config, context, { restart: true }));
  skip(210 * HOUR_MS);
  await machines[0].world.settle();
}
