// The fake API server's discovery and server-side apply. The refusals are worded as those of 1.34.
import { dirname } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import { BUILT_IN } from '../../src/addons/kinds.ts';
import { dig, isFields, mergeFields } from '../../src/support/data.ts';

const CRDS = '/apis/apiextensions.k8s.io/v1/customresourcedefinitions';
const WEBHOOKS = '/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations';
const OF_CLUSTER =
  /^(Namespace|PersistentVolume|Cluster.*|.*Class|CSIDriver|Custom.*|APIService|.*(Webhook|Admission).*)$/;
const FIELDS = {
  top: 'apiVersion kind metadata spec status data stringData type immutable rules roleRef subjects webhooks encryptedWith',
  Deployment: 'replicas selector template strategy',
};
// A new or changed CRD takes effect a moment after it is stored.
const ESTABLISHED_MS = 700;

const pluralOf = (kind) => `${kind.toLowerCase()}s`.replace(/sss$/, 'sses').replace(/tss$/, 'ts').replace(/ys$/, 'ies');

const definitionsIn = (store) =>
  store.list(CRDS).flatMap(({ spec, status }) => (Date.now() < status?.from ? (status.until ?? []) : spec));

function resourcesOf(store, apiVersion) {
  const builtIn = [...BUILT_IN]
    .filter(([, version]) => version === apiVersion)
    .map(([kind]) => ({ kind, name: pluralOf(kind), namespaced: !OF_CLUSTER.test(kind) }));
  const custom = definitionsIn(store).flatMap(({ group, names, scope, versions }) =>
    versions
      .filter(({ name }) => `${group}/${name}` === apiVersion)
      .map(({ schema }) => ({ kind: names.kind, name: names.plural, namespaced: scope === 'Namespaced', schema })),
  );
  return [...builtIn, ...custom];
}

/** Undefined for any other path than that of an API version. */
export function discover(store, path) {
  const apiVersion = /^\/(?:api\/(v1)|apis\/([^/]+\/[^/]+))$/.exec(path)?.slice(1).find(Boolean);
  if (!apiVersion) return undefined;
  const resources = resourcesOf(store, apiVersion).flatMap((item) => [{ ...item, name: `${item.name}/status` }, item]);
  return resources.length > 0 ? [200, { resources }] : [404, { message: 'not found' }];
}

export function serverSideApply(store, { path, query, body, namespace, resource, name }) {
  const refuse = (status, message) => [status, { kind: 'Status', code: status, message }];
  const manager = query.get('fieldManager');
  const served = resourcesOf(store, body.apiVersion).find((item) => item.name === resource && item.kind === body.kind);
  if (served?.namespaced !== !!namespace) return refuse(404, 'the server could not find the requested resource');
  if (!manager) return refuse(422, 'PatchOptions.meta.k8s.io "" is invalid: fieldManager: Required value');
  if (body.metadata.managedFields) return refuse(400, 'metadata.managedFields must be nil');
  if (body.metadata.name !== decodeURIComponent(name) || (body.metadata.namespace ?? namespace) !== namespace)
    return refuse(400, 'the name or namespace of the object does not match the one on the URL');
  const unknown = findUnknownField(body, served);
  if (unknown)
    return refuse(500, `failed to create typed patch object (${name}): ${unknown}: field not declared in schema`);
  if (![undefined, 'default', 'kube-system'].includes(namespace) && !store.get(`/api/v1/namespaces/${namespace}`))
    return refuse(404, `namespaces "${namespace}" not found`);

  const live = store.get(path);
  const { uid, resourceVersion } = { ...live?.metadata, ...body.metadata };
  if (uid !== live?.metadata.uid || resourceVersion !== live?.metadata.resourceVersion)
    return refuse(409, 'the object has been modified');
  const owned = live?.metadata.managedFields?.find((entry) => entry.manager === manager)?.fieldsV1 ?? {};
  if (live && query.get('force') !== 'true' && conflicts(live, body, owned))
    return refuse(409, 'Apply failed with conflicts');
  const managedFields = [{ manager, operation: 'Apply', fieldsV1: shapeOf(body) }];
  const { stringData, ...next } = mergeFields(mergeFields(without(live ?? {}, owned), body), {
    metadata: { managedFields },
  });
  // The manager owns no key of `data` by this, so none goes when it leaves stringData.
  for (const [key, value] of Object.entries(stringData ?? {})) next.data = { ...next.data, [key]: btoa(value) };
  const invalid = findInvalidValue(next, live, served);
  if (invalid) return refuse(422, `${body.kind} "${name}" is invalid: ${invalid}`);
  const webhook = findDeadWebhook(store, resource);
  if (webhook)
    return refuse(500, `Internal error occurred: failed calling webhook "${webhook.name}": connection refused`);

  if (query.get('dryRun') === 'All' || isDeepStrictEqual(next, live)) return [200, next];
  if (dirname(path) === CRDS) next.status = { from: Date.now() + ESTABLISHED_MS, until: live?.spec };
  return [live ? 200 : 201, store.put(path, next)];
}

const specFieldsOf = ({ schema }) => schema?.openAPIV3Schema.properties.spec.properties;

function findUnknownField(body, served) {
  const ofSpec = served.schema ? Object.keys(specFieldsOf(served)) : FIELDS[body.kind]?.split(' ');
  const top = Object.keys(body).find((key) => !FIELDS.top.split(' ').includes(key));
  const inSpec = ofSpec && Object.keys(body.spec ?? {}).find((key) => !ofSpec.includes(key));
  return top ? `.${top}` : inSpec && `.spec.${inSpec}`;
}

function findInvalidValue(next, live, served) {
  for (const [key, { enum: allowed }] of Object.entries(specFieldsOf(served) ?? {}))
    if (next.spec?.[key] !== undefined && allowed?.includes(next.spec[key]) === false)
      return `spec.${key}: Unsupported value: "${next.spec[key]}"`;
  const config = next.data?.['.dockerconfigjson'];
  if (config && !atob(config).startsWith('{')) return `data[.dockerconfigjson]: Invalid value: "${atob(config)}"`;
  if (next.kind === 'Deployment' && live && !isDeepStrictEqual(next.spec?.selector, live.spec?.selector))
    return 'spec.selector: Invalid value: field is immutable';
}

/** A webhook answers once a test has given its Service endpoints. */
const findDeadWebhook = (store, resource) =>
  store
    .list(WEBHOOKS)
    .flatMap(({ webhooks }) => webhooks)
    .filter(({ rules }) => rules.some(({ resources }) => resources.includes(resource)))
    .find(
      ({ clientConfig: { service } }) =>
        !store.get(`/api/v1/namespaces/${service.namespace}/endpoints/${service.name}`),
    );

// A list counts as one value.
const shapeOf = (value) =>
  isFields(value) ? Object.fromEntries(Object.entries(value).map(([key, inner]) => [key, shapeOf(inner)])) : true;

const without = (object, shape) =>
  Object.fromEntries(
    Object.entries(object).flatMap(([key, value]) => {
      if (!shape[key]) return [[key, value]];
      const rest = isFields(value) ? without(value, shape[key]) : {};
      return Object.keys(rest).length > 0 ? [[key, rest]] : [];
    }),
  );

const conflicts = (live, value, owned) =>
  isFields(value)
    ? Object.keys(value).some((key) => conflicts(dig(live, key), value[key], owned?.[key]))
    : !owned && live !== undefined && !isDeepStrictEqual(live, value);
