// An API server's objects by path, with its authentication, RBAC, and the controllers that a join needs.
import { EventEmitter, on } from 'node:events';
import { dirname } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import { signClusterInfo } from '../../src/kube/discovery.observe.ts';
import { lastByKey, mergeFields } from '../../src/support/data.ts';
import { discover, serverSideApply } from './fake-apply.js';
import { sign } from './fake-cluster.js';

const PATH = /^(\/api\/v1|\/apis\/[^/]+\/[^/]+)(?:\/namespaces\/([^/]+)(?=\/))?\/([^/]+)(?:\/([^/]+))?$/;
const RBAC = '/apis/rbac.authorization.k8s.io/v1';
const SECRETS = '/api/v1/namespaces/kube-system/secrets';
const YEAR_MS = 365 * 86_400_000;

const BUILT_IN_ROLES = {
  'cluster-admin': [{ resources: ['*'], verbs: ['*'] }],
  'system:node-bootstrapper': [
    { resources: ['certificatesigningrequests'], verbs: ['create', 'get', 'list', 'watch'] },
  ],
};
const NODE_RULES = [
  { resources: ['services'], verbs: ['get', 'list', 'watch'] },
  { resources: ['nodes', 'leases'], verbs: ['get', 'list', 'watch', 'patch'] },
  ...BUILT_IN_ROLES['system:node-bootstrapper'],
];

let revision = 0;

/** `ahead` is how far a restore has raised its revision. */
export function createStore(objects = new Map(), ahead = 0) {
  const events = new EventEmitter().setMaxListeners(0);
  return {
    events,
    objects,
    ahead,
    get: (path) => objects.get(path),
    list: (folder) => [...objects].flatMap(([path, object]) => (path.startsWith(`${folder}/`) ? [object] : [])),
    put(path, given) {
      const metadata = { uid: `uid-${++revision}`, ...given.metadata, resourceVersion: String(revision + ahead) };
      const before = objects.get(path);
      objects.set(path, { ...given, metadata });
      events.emit('change', path, { type: before ? 'MODIFIED' : 'ADDED', object: objects.get(path) }, before);
      return objects.get(path);
    },
    delete(path) {
      events.emit('change', path, { type: 'DELETED', object: objects.get(path) }, objects.get(path));
      objects.delete(path);
    },
    copy: () => createStore(structuredClone(objects), ahead),
  };
}

/**
 * Gives a status and a body, or a stream of events. `subject` is that of the client's certificate, and `manager` a
 * controller manager that is at work.
 */
export async function answerApi(store, { method, path: url, headers, body, signal }, subject, manager) {
  const { pathname: path, searchParams: query } = new URL(url.replace(/\/approval$/, ''), 'https://api');
  const refuse = (status, message) => [status, { kind: 'Status', code: status, message }];
  const user = authenticate(store, subject, headers.authorization?.replace('Bearer ', ''));
  if (!user) return refuse(401, 'Unauthorized');
  if (/^\/(healthz|livez|readyz|version)$/.test(path)) return [200, {}];
  if (path.endsWith('/eviction') && isAllowed(store, user, { verb: 'create', resource: 'pods/eviction' }))
    return evict(store, dirname(path));
  const ofStatus = /^\/api\/v1\/nodes\/([^/]+)\/status$/.exec(path)?.[1];
  if (ofStatus && method === 'PATCH' && headers['content-type'].includes('strategic'))
    return user[0] === `system:node:${ofStatus}` ? patchStatus(store, dirname(path), body) : refuse(403, 'forbidden');

  const [, , namespace, resource, name] = PATH.exec(path) ?? [];
  if (!resource) return discover(store, path) ?? refuse(404, 'the server could not find the requested resource');
  const reading = query.has('watch') ? 'watch' : name ? 'get' : 'list';
  const verb = { GET: reading, POST: 'create', PUT: 'update' }[method] ?? method.toLowerCase();
  // The Node authorizer lets a node list the pods that are bound to it.
  const isOwnPods =
    resource === 'pods' &&
    verb === 'list' &&
    user[0].replace('system:node:', 'spec.nodeName=') === query.get('fieldSelector');
  if (!isOwnPods && !isAllowed(store, user, { verb, namespace, resource, name }))
    return refuse(403, `${resource} is forbidden: User "${user[0]}" cannot ${verb} it`);

  // As the Node authorizer has it. It only abstains, so a role still counts.
  const named = name ?? /^metadata\.name=(.*)/.exec(query.get('fieldSelector'))?.[1];
  if (
    user.includes('system:nodes') &&
    resource === 'nodes' &&
    user[0] !== `system:node:${named}` &&
    !isAllowed(store, user, { verb, resource, name }, [])
  )
    return refuse(403, `nodes is forbidden: User "${user[0]}" cannot ${verb} other nodes`);

  if (verb === 'list' || verb === 'watch') {
    const isIn = (at, object) => !!object && isInCollection(at, path) && isSelected(object, query);
    const items = [...store.objects].flatMap(([at, object]) => (isIn(at, object) ? [object] : []));
    if (verb === 'list') return [200, { metadata: { resourceVersion: String(revision + store.ahead) }, items }];
    const news = items.filter(
      ({ metadata }) =>
        resource !== 'secrets' || Number(metadata.resourceVersion) > Number(query.get('resourceVersion')),
    );
    return [200, watch(news, on(store.events, 'change', { signal }), isIn)];
  }
  const put = (at, object) => (query.get('dryRun') === 'All' ? object : store.put(at, object));
  if (verb === 'create') {
    const metadata = { ...body.metadata, name: body.metadata.name ?? `${body.metadata.generateName}${revision}` };
    if (store.get(`${path}/${metadata.name}`)) return refuse(409, `${resource} "${metadata.name}" already exists`);
    const requester = resource === 'certificatesigningrequests' && { username: user[0], groups: user.slice(1) };
    const spec = requester && { spec: { ...body.spec, ...requester } };
    return [201, put(`${path}/${metadata.name}`, { ...body, metadata, ...spec })];
  }

  if (headers['content-type']?.includes('apply-patch'))
    return serverSideApply(store, { path, query, body, namespace, resource, name });
  const live = store.get(path);
  if (!live) return refuse(404, `${resource} "${name}" not found`);
  if (verb === 'get') return [200, name === 'cluster-info' && manager ? withSignatures(store, live) : live];
  if (Object.entries(body?.preconditions ?? {}).some(([field, value]) => live.metadata[field] !== value))
    return refuse(409, 'Precondition failed');
  if (verb === 'delete') return (store.delete(path), [200, live]);
  if (body.metadata?.resourceVersion && body.metadata.resourceVersion !== live?.metadata.resourceVersion)
    return refuse(409, 'the object has been modified');
  const next = verb === 'update' ? body : mergeFields(live ?? {}, body);
  if (user.includes('system:nodes') && !isDeepStrictEqual(next.spec?.taints, live?.spec?.taints))
    return refuse(403, `node "${name}" is not allowed to modify taints`);
  if (user.includes('system:nodes') && !isDeepStrictEqual(restrictedLabels(next), restrictedLabels(live)))
    return refuse(403, `node "${name}" is not allowed to modify labels`);
  return [200, put(path, next)];
}

/** Conditions merge by their type, and the spec is ignored. */
function patchStatus(store, path, { metadata = {}, status }) {
  const live = store.get(path);
  if (!live) return [404, { message: 'not found' }];
  const conditions = lastByKey([...live.status.conditions, ...status.conditions], ({ type }) => type);
  return [200, store.put(path, mergeFields(live, { metadata, status: { ...status, conditions } }))];
}

const restrictedLabels = (node) =>
  Object.entries(node?.metadata.labels ?? {}).filter(([key]) => /^node-(restriction|role)\.kubernetes\.io\//.test(key));

/** A budget here covers its whole namespace, and a test says what it allows. */
function evict(store, path) {
  const pod = store.get(path);
  if (!pod) return [404, { message: 'not found' }];
  const budgets = store.list(`/apis/policy/v1/namespaces/${pod.metadata.namespace}/poddisruptionbudgets`);
  const spent = budgets.find(({ status }) => !status.disruptionsAllowed);
  if (!spent) return (store.delete(path), [201, { status: 'Success' }]);
  const message = `The disruption budget ${spent.metadata.name} needs 1 healthy pods and has 1 currently`;
  return [429, { message: 'Cannot evict pod', details: { causes: [{ reason: 'DisruptionBudget', message }] } }];
}

/** A collection without a namespace has the objects of all. */
const isInCollection = (path, collection) =>
  [path, path.replace(/\/namespaces\/[^/]+/, '')].some((at) => dirname(at) === collection);

/** A node renews its own certificate. Any other request needs a binding, or somebody's approval. */
function isApproved(store, { spec, status }) {
  if (status) return !status.certificate && status.conditions?.every(({ type }) => type === 'Approved');
  const bindings = store
    .list(`${RBAC}/clusterrolebindings`)
    .filter(({ roleRef }) => roleRef.name.endsWith(':nodeclient'));
  const groups = ['system:nodes', ...bindings.flatMap(({ subjects }) => subjects.map(({ name }) => name))];
  return groups.some((group) => spec.groups.includes(group));
}

/** One round of a controller manager: it signs the certificate requests. */
export async function signRequests(store, manager) {
  const folder = '/apis/certificates.k8s.io/v1/certificatesigningrequests';
  for (const request of store
    .list(folder)
    .filter((item) => (item.status || !item.spec.signerName?.endsWith('serving')) && isApproved(store, item))) {
    const [certificate, key] = await Promise.all(
      ['cert', 'key'].map((part) => manager.read(manager.flag(`cluster-signing-${part}-file`))),
    );
    if (!certificate || !key) return;
    const signed = await sign({ certificate, key }, atob(request.spec.request), YEAR_MS);
    store.put(`${folder}/${request.metadata.name}`, {
      ...request,
      status: { conditions: [{ type: 'Approved' }], ...request.status, certificate: btoa(signed) },
    });
  }
}

const tokensOf = (store) =>
  store
    .list(SECRETS)
    .filter(({ data }) => data?.['usage-bootstrap-authentication'])
    .map(({ data }) => ({
      token: `${atob(data['token-id'])}.${atob(data['token-secret'])}`,
      groups: atob(data['auth-extra-groups'] ?? '').split(','),
    }));

/** The user's name, and then its groups. */
function authenticate(store, subject, token) {
  if (subject) return [...subject.matchAll(/^(?:CN|O)=(.*)$/gm)].map(([, name]) => name).reverse();
  if (!token) return ['system:anonymous'];
  const known = tokensOf(store).find((item) => item.token === token);
  return known && [`system:bootstrap:${token.slice(0, 6)}`, ...known.groups];
}

function isAllowed(store, user, { verb, namespace, resource, name }, ofNodes = NODE_RULES) {
  if (user.includes('system:masters')) return true;
  const local = `${RBAC}/namespaces/${namespace}`;
  const rules = [...store.list(`${RBAC}/clusterrolebindings`), ...store.list(`${local}/rolebindings`)]
    .filter(({ subjects }) => subjects.some((subject) => user.includes(subject.name)))
    .flatMap(({ roleRef }) => {
      const path = `${roleRef.kind === 'Role' ? `${local}/roles` : `${RBAC}/clusterroles`}/${roleRef.name}`;
      return BUILT_IN_ROLES[roleRef.name] ?? store.get(path)?.rules ?? [];
    });
  const has = (list = ['*'], item) => list.includes('*') || list.includes(item);
  return [...rules, ...(user.includes('system:nodes') ? ofNodes : [])].some(
    (rule) => has(rule.verbs, verb) && has(rule.resources, resource) && has(rule.resourceNames, name),
  );
}

function isSelected(object, query) {
  const terms = (selector) => (query.get(selector)?.split(',') ?? []).map((term) => term.split('='));
  return (
    terms('labelSelector').every(([key, value]) =>
      value === undefined
        ? key.startsWith('!') !== key.replace('!', '') in (object.metadata.labels ?? {})
        : object.metadata.labels?.[key] === value,
    ) &&
    terms('fieldSelector').every(([key, value]) => key.split('.').reduce((at, part) => at?.[part], object) === value)
  );
}

/** An object that no longer matches the selectors is deleted, as far as the watch knows. */
async function* watch(items, changes, isIn) {
  for (const object of items) yield { type: 'ADDED', object };
  for await (const [path, event, before] of changes) {
    if (isIn(path, event.object)) yield event;
    else if (isIn(path, before)) yield { type: 'DELETED', object: before };
  }
}

function withSignatures(store, info) {
  const signatures = tokensOf(store).map(({ token }) => [
    `jws-kubeconfig-${token.slice(0, 6)}`,
    signClusterInfo(info.data.kubeconfig, token),
  ]);
  return { ...info, data: { ...info.data, ...Object.fromEntries(signatures) } };
}
