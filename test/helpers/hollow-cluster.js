// An API server in memory, behind the Transport interface, with what a fleet needs: objects, patches, pages and watches.
import { randomUUID } from 'node:crypto';
import { PassThrough, Readable } from 'node:stream';
import { createApi } from '../../src/kube/api.ts';
import { mergeFields } from '../../src/support/data.ts';

export const NODES = '/api/v1/nodes';
export const PODS = '/api/v1/namespaces/default/pods';
export const LEASES = '/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases';

export function fakeCluster() {
  const objects = new Map();
  const watches = new Set();
  let events = [];
  let version = 1;
  let oldest = 0;

  function record(type, path, object) {
    const metadata = { uid: randomUUID(), ...object.metadata, resourceVersion: String(++version) };
    const stored = { ...object, metadata };
    if (type === 'DELETED') objects.delete(path);
    else objects.set(path, stored);
    events.push({ type, path, object: stored });
    for (const watch of watches) watch.tell(events.at(-1));
    return stored;
  }

  function collection(path, query) {
    const [, field, name] = /^(.+[^!])=(.+)$/.exec(query.get('fieldSelector') ?? '') ?? [];
    const selects = (key, object) =>
      key.split('/').at(-2) === path.split('/').at(-1) &&
      (!field || field.split('.').reduce((value, step) => value[step], object) === name);
    if (!query.has('watch')) {
      const all = [...objects].filter((entry) => selects(...entry)).map(([, object]) => object);
      const start = Number(query.get('continue'));
      const end = start + Number(query.get('limit') ?? Infinity);
      const metadata = { resourceVersion: String(version), continue: end < all.length ? String(end) : undefined };
      return [200, { metadata, items: all.slice(start, end) }];
    }
    const since = Number(query.get('resourceVersion'));
    if (since < oldest) return [200, `${JSON.stringify({ type: 'ERROR', object: { code: 410 } })}\n`];
    const stream = new PassThrough().on('error', () => {});
    const tell = ({ type, path, object }) =>
      selects(path, object) && stream.write(`${JSON.stringify({ type, object })}\n`);
    events.filter(({ object }) => Number(object.metadata.resourceVersion) > since).forEach(tell);
    const watch = { stream, tell };
    watches.add(watch);
    stream.on('close', () => watches.delete(watch));
    return [200, stream];
  }

  function answer(method, url, body) {
    const path = url.pathname.replace(/\/status$/, '');
    if (path === '/version') return [200, { gitVersion: 'v1.34.3' }];
    if (method === 'POST') {
      const key = `${path}/${body.metadata.name}`;
      return objects.has(key) ? [409, {}] : [201, record('ADDED', key, body)];
    }
    if (/\/(nodes|pods)$/.test(path)) return collection(path, url.searchParams);
    const object = objects.get(path);
    if (method === 'PUT') {
      const stale = object && object.metadata.resourceVersion !== body.metadata.resourceVersion;
      return stale ? [409, {}] : [200, record('MODIFIED', path, body)];
    }
    if (!object) return [404, {}];
    const uid = (body?.preconditions ?? body?.metadata)?.uid;
    if (uid && uid !== object.metadata.uid) return [409, {}];
    if (method === 'GET') return [200, object];
    return [200, method === 'DELETE' ? cluster.remove(path) : cluster.patch(path, body)];
  }

  const cluster = {
    /** Every request, as `METHOD PATH?QUERY`. */
    requests: [],
    /** May give `[status, body, retryAfter]` in place of the answer, or throw as the network would. */
    intercept: () => undefined,
    get: (path) => objects.get(path),
    names: (path) => [...objects].flatMap(([key, object]) => (key.startsWith(`${path}/`) ? object.metadata.name : [])),
    add: (path, object) => record('ADDED', `${path}/${object.metadata.name}`, object),
    patch: (path, patch) => record('MODIFIED', path, mergeFields(objects.get(path), patch)),
    remove: (path) => record('DELETED', path, objects.get(path)),
    cutWatches() {
      for (const { stream } of watches) stream.destroy(Object.assign(new Error('reset'), { code: 'ECONNRESET' }));
      watches.clear();
    },
    /** Forgets the events so far, as a restarted server does. */
    compact() {
      events = [];
      oldest = version;
    },
    connect: ({ server }) => createApi(server, { send, close() {} }),
  };

  async function send({ method, path, body, signal }) {
    signal.throwIfAborted();
    cluster.requests.push(`${method} ${path}`);
    const [status, content, retryAfter] =
      (await cluster.intercept(method, path)) ?? answer(method, new URL(path, 'https://api'), body && JSON.parse(body));
    if (content instanceof PassThrough) {
      signal.addEventListener('abort', () => content.destroy(signal.reason));
      return { status, body: content };
    }
    const text = typeof content === 'string' ? content : JSON.stringify(content);
    return { status, retryAfter, body: Readable.from([Buffer.from(text)]) };
  }

  return cluster;
}

/** Polls until `probe` gives something truthy. Ava's own timeout ends a test in which it never does. */
export async function until(probe) {
  while (!probe()) await new Promise((resolve) => setTimeout(resolve, 5));
}
