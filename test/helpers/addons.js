// Manifests for the tests of add-ons.
import { toYaml } from '../../src/support/yaml.ts';

export const object = (apiVersion, kind, name, { metadata, ...fields } = {}) => ({
  apiVersion,
  kind,
  metadata: { name, ...metadata },
  ...fields,
});

export const core = (...args) => object('v1', ...args);

export function deployment(name, spec, metadata) {
  const labels = { app: name };
  const template = { metadata: { labels }, spec: { containers: [{ name, image: 'lab.invalid/busybox:1' }] } };
  return object('apps/v1', 'Deployment', name, {
    metadata,
    spec: { selector: { matchLabels: labels }, template, ...spec },
  });
}

/** The CRD of `widget`, with these fields in its spec. */
export function widgets(properties = { size: { type: 'integer' } }) {
  const openAPIV3Schema = { type: 'object', properties: { spec: { type: 'object', properties } } };
  const versions = [{ name: 'v1', served: true, storage: true, schema: { openAPIV3Schema } }];
  const spec = { group: 'lab.invalid', scope: 'Namespaced', names: { kind: 'Widget', plural: 'widgets' }, versions };
  return object('apiextensions.k8s.io/v1', 'CustomResourceDefinition', 'widgets.lab.invalid', { spec });
}

export const widget = (name, spec, metadata) => object('lab.invalid/v1', 'Widget', name, { metadata, spec });

/** It fails closed for widgets. */
export function gate(clientConfig = { service: { namespace: 'default', name: 'gate' } }) {
  const rules = [{ apiGroups: ['lab.invalid'], apiVersions: ['*'], operations: ['*'], resources: ['widgets'] }];
  const webhooks = [
    { name: 'gate.lab.invalid', admissionReviewVersions: ['v1'], sideEffects: 'None', clientConfig, rules },
  ];
  return object('admissionregistration.k8s.io/v1', 'ValidatingWebhookConfiguration', 'gate', { webhooks });
}

export const manifestText = (...objects) => objects.map((item) => toYaml(item)).join('---\n');
