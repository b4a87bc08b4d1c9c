import { toYaml } from '../support/yaml.ts';

const READS = ['get', 'list', 'watch'];
const core = (...resources: string[]): object[] => [{ group: '', resources }];

/** Only changes of rights are logged with their content. The first rule that matches counts. */
export const renderAuditPolicy = (): string =>
  toYaml({
    apiVersion: 'audit.k8s.io/v1',
    kind: 'Policy',
    omitStages: ['RequestReceived'],
    omitManagedFields: true,
    rules: [
      { level: 'Metadata', resources: core('secrets', 'serviceaccounts/token') },
      // The cluster's own routine would push all else out of the log.
      { level: 'None', nonResourceURLs: ['/healthz*', '/livez*', '/readyz*', '/version'] },
      {
        level: 'None',
        userGroups: ['system:nodes'],
        resources: [{ group: 'coordination.k8s.io' }, ...core('nodes/status', 'pods/status', 'events')],
      },
      { level: 'None', userGroups: ['system:nodes'], verbs: READS },
      ...[{ verbs: READS }, { resources: [{ group: 'coordination.k8s.io' }] }].map((what) => ({
        level: 'None',
        users: ['system:apiserver', 'system:kube-controller-manager', 'system:kube-scheduler'],
        ...what,
      })),
      {
        level: 'Request',
        verbs: ['create', 'update', 'patch', 'delete', 'deletecollection'],
        resources: [{ group: 'rbac.authorization.k8s.io' }],
      },
      { level: 'Metadata' },
    ],
  });
