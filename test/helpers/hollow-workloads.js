// Workloads that run on hollow nodes and nowhere else.

const templateOf = (app, spec, annotations) => ({
  metadata: { labels: { app }, annotations },
  spec: {
    nodeSelector: { 'nodeboot/hollow': 'true' },
    tolerations: [{ key: 'nodeboot/hollow', operator: 'Exists' }],
    containers: [{ name: 'main', image: 'none', resources: { requests: { cpu: '10m' } } }],
    ...spec,
  },
});

export const deploymentOf = (name, replicas) => ({
  apiVersion: 'apps/v1',
  kind: 'Deployment',
  metadata: { name },
  spec: { replicas, selector: { matchLabels: { app: name } }, template: templateOf(name) },
});

export const jobOf = (name, pods) => ({
  apiVersion: 'batch/v1',
  kind: 'Job',
  metadata: { name },
  spec: {
    completions: pods,
    parallelism: pods,
    template: templateOf(name, { restartPolicy: 'Never' }, { 'nodeboot/run': 'for=1s' }),
  },
});

export const create = (controlPlane, ...items) =>
  controlPlane.kubectl('create -f -', { input: JSON.stringify({ apiVersion: 'v1', kind: 'List', items }) });
