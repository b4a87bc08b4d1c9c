// A new version for 100 and for 1,000 hollow nodes, a tenth at a time. Usage: npm run bench:rollout
import { cpus } from 'node:os';
import { argList } from '../../test/helpers/config-text.js';
import { launchHollow, startHollowControlPlane } from '../../test/helpers/hollow-lab.js';
import { removeHosts } from '../../test/helpers/lab.js';
import { UPDATE_LABEL, watching } from '../../test/helpers/rollout-lab.js';
import { NEW, OLD } from '../../test/helpers/upgrade-lab.js';
import { check } from './check.js';
import './measure.js';

const AUDIT_LOG = '/srv/audit/log';
// A kubelet renews its Lease whether or not there is a rollout.
const POLICY = {
  apiVersion: 'audit.k8s.io/v1',
  kind: 'Policy',
  omitStages: ['RequestReceived', 'ResponseStarted'],
  rules: [
    { level: 'None', namespaces: ['kube-node-lease'] },
    { level: 'Metadata', userGroups: ['system:nodes', 'system:masters', 'kubeadm:cluster-admins'] },
  ],
};

const note = (what, value) => console.log(`       ${what}: ${value}`);
const seconds = (ms) => `${(ms / 1000).toFixed(1)} s`;

/** The most nodes that had an update or a cordon at one time, in the order in which the API server stored the changes. */
function mostUnavailable(events) {
  const unavailable = new Set();
  return events.reduce((most, [name, update, cordoned]) => {
    unavailable[update || cordoned ? 'add' : 'delete'](name);
    return Math.max(most, unavailable.size);
  }, 0);
}

/** nodeboot's requests, by kind. Watches and the status reports of every five minutes go on without a rollout. */
function countCalls(log, nodes) {
  const counts = { ofNodes: {}, ofCommand: {} };
  const reported = new Set();
  for (const { userAgent, verb, user, objectRef = {}, requestURI } of log.map((line) => JSON.parse(line))) {
    const { resource, subresource, name } = objectRef;
    const isNode = user.username.startsWith('system:node:');
    if (userAgent !== 'nodeboot' || (isNode && ['watch', 'list'].includes(verb))) continue;
    if (subresource === 'status' && reported.size === reported.add(name).size) continue;
    const group = counts[isNode || /hollow-\d/.test(requestURI) ? 'ofNodes' : 'ofCommand'];
    const kind = `${verb} ${[resource, subresource].filter(Boolean).join('/')}`;
    group[kind] = (group[kind] ?? 0) + 1;
  }
  const total = (group) => Object.values(group).reduce((sum, count) => sum + count, 0);
  const kinds = (group, by) => Object.entries(group).map(([kind, count]) => `${+(count / by).toFixed(2)} ${kind}`);
  note('calls by and about each node', kinds(counts.ofNodes, nodes).join(', '));
  note("the command's other calls", `${total(counts.ofCommand)}: ${kinds(counts.ofCommand, 1).join(', ')}`);
  return total(counts.ofNodes) / nodes;
}

async function roll(cp, nodes) {
  console.log(`\n${nodes} nodes`);
  const fleet = await launchHollow(cp, `${cp.joinArgs} --nodes ${nodes} --kubelet-version ${OLD}`);
  await fleet.until(/Running until/);
  const readLog = async () => (await cp.read(AUDIT_LOG)).split('\n').slice(0, -1);
  const earlier = (await readLog()).length;
  const paths = ['.metadata.name', `.metadata.labels.${UPDATE_LABEL.replaceAll('.', '\\.')}`, '.spec.unschedulable'];
  const { result, events } = await watching(cp, 'nodes', paths, () =>
    cp.nodeboot(
      `rollout ${NEW} --selector nodeboot/hollow --max-unavailable 10% --yes --kubeconfig /etc/kubernetes/admin.conf`,
    ),
  );
  const { stderr, json, durationMs } = result;
  if (!json.ok) throw new Error(json.error.message);
  const calls = countCalls((await readLog()).slice(earlier), nodes);

  const upgraded = (await cp.kubectl('get nodes -l nodeboot/hollow --no-headers')).match(
    new RegExp(` Ready .* v${NEW}$`, 'gm'),
  );
  check('Ready at the new version, and not cordoned', upgraded?.length, upgraded?.length === nodes);
  const [limit, most] = [nodes / 10, mostUnavailable(events)];
  check(`most at one time, of ${limit} allowed`, most, most <= limit);

  const ofCanary = stderr.match(/^\{.*"hollow-0".*/gm).map((line) => Date.parse(JSON.parse(line).time));
  const [one, waves] = [ofCanary.at(-1) - ofCanary[0], 1 + Math.ceil((nodes - 1) / limit)];
  const ratio = durationMs / (waves * one);
  check(
    `${seconds(durationMs)} against ${waves} waves of the canary's ${seconds(one)}`,
    ratio.toFixed(2),
    ratio <= 1.5,
  );

  await cp.sh((await fleet.stop('INT')).json.cleanup.command);
  return calls;
}

console.log(`${cpus().length} cores of ${cpus()[0].model}, Node.js ${process.version}`);
try {
  const cp = await startHollowControlPlane({
    files: { '/srv/audit/policy.json': JSON.stringify(POLICY) },
    apiServer: {
      extraArgs: argList({
        'audit-policy-file': '/srv/audit/policy.json',
        'audit-log-path': AUDIT_LOG,
        'audit-log-maxsize': '2000',
      }),
      extraVolumes: [{ name: 'audit', hostPath: '/srv/audit', mountPath: '/srv/audit' }],
    },
  });
  const [few, many] = [await roll(cp, 100), await roll(cp, 1000)];
  console.log();
  // A cordon is written again if the Node has changed since it was read.
  check(
    'calls for each node, at 1,000 and at 100',
    `${many.toFixed(2)} and ${few.toFixed(2)}`,
    Math.abs(many - few) < 0.1,
  );
} finally {
  await removeHosts();
}
