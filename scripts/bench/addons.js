// Add-ons of 50 and of 500 objects, each of which changes in every round.
import { settledControlPlane, timed, timedScript } from './measure.js';
import { toYaml } from '../../src/support/yaml.ts';

/** The objects of a usual chart, for as many applications as it takes. None has a pod. */
function manifestOf(namespace, count, version) {
  const objectsOf = (_, index) => {
    const labels = { app: `app${index}` };
    const metadata = { name: `app${index}`, namespace, labels: { ...labels, version } };
    const containers = [{ name: 'main', image: `lab.invalid/busybox:${version}` }];
    const spec = {
      replicas: 0,
      selector: { matchLabels: labels },
      template: { metadata: { labels }, spec: { containers } },
    };
    const rules = [{ apiGroups: [''], resources: ['pods'], verbs: ['get'] }];
    return [
      { apiVersion: 'v1', kind: 'ServiceAccount', metadata },
      { apiVersion: 'rbac.authorization.k8s.io/v1', kind: 'Role', metadata, rules },
      { apiVersion: 'v1', kind: 'ConfigMap', metadata, data: { config: version.repeat(500) } },
      { apiVersion: 'v1', kind: 'Service', metadata, spec: { selector: labels, ports: [{ port: 80 }] } },
      { apiVersion: 'apps/v1', kind: 'Deployment', metadata, spec },
    ];
  };
  const objects = Array.from({ length: count / 5 }, objectsOf).flat();
  return [{ apiVersion: 'v1', kind: 'Namespace', metadata: { name: namespace } }, ...objects]
    .map((object) => toYaml(object))
    .join('---\n');
}

export async function addonsScenario(race) {
  const cp = await settledControlPlane();
  for (const count of [50, 500]) {
    const tool = (name, apply) => async (round) => {
      await cp.write(`/root/${name}.yaml`, manifestOf(name, count, `v${count}-${round}`));
      const run = await apply(`/root/${name}.yaml`);
      // The controllers catch up.
      await cp.sh(`sleep ${count / 50}`);
      return run;
    };
    const tools = {
      own: tool('own', (file) => timed(cp, `nodeboot rollout --addon ${file} --yes -o json`)),
      peer: tool('peer', (file) => timedScript(cp, `kubectl apply --server-side -f ${file}`)),
    };
    await race(`\`rollout --addon\`, ${count} objects`, tools, {
      against: '`kubectl apply --server-side`',
      maxRounds: 5,
    });
  }
}
