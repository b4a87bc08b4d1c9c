import test from 'ava';
import { succeed } from '../helpers/control-plane-lab.js';
import { eventually, removeHosts, startHost } from '../helpers/lab.js';
import { APPLY, OLD, stage } from '../helpers/upgrade-lab.js';

test.afterEach.always(removeHosts);

const DEAD_WEBHOOK = `apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: gate}
webhooks:
- name: gate.lab.invalid
  admissionReviewVersions: [v1]
  sideEffects: None
  failurePolicy: Fail
  clientConfig: {url: 'https://127.0.0.1:9/'}
  rules: [{apiGroups: ['*'], apiVersions: ['*'], operations: [CREATE, UPDATE], resources: [RESOURCE]}]
`;

test('a dead webhook that fails closed stops an upgrade by name', async (t) => {
  const cp = await startHost('cp', 10, { version: OLD, units: true });
  await succeed(cp, 'init --wait ready');
  await stage(cp);
  for (const resource of ['configmaps', 'pods', 'daemonsets']) {
    await cp.write('/srv/gate.yaml', DEAD_WEBHOOK.replace('RESOURCE', resource));
    await cp.kubectl('apply -f /srv/gate.yaml');
    const what = { configmaps: 'kubeadm-config', pods: "kube-system's pods", daemonsets: 'kube-proxy' }[resource];
    const names = async () => (await cp.nodeboot('upgrade plan 1.34.3')).json.error?.message.includes(`of ${what}`);
    await eventually(`the webhook for ${resource}`, names, 30_000);
    const { exitCode, json } = await cp.nodeboot(APPLY);
    t.regex(`${exitCode} ${json.error.message}`, /^3 .*The webhook gate.lab.invalid/);
  }
  t.regex(await cp.read('/etc/kubernetes/manifests/kube-apiserver.yaml'), /:v1\.33\.4/);
});
