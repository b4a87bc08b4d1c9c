// Carries requests between fake machines, in memory. It checks certificates as TLS would, and opens no socket.
import { createPublicKey, randomUUID } from 'node:crypto';
import { isIP } from 'node:net';
import { createApi } from '../../src/kube/api.ts';
import { API_ENDPOINTS_PATH } from '../../src/kube/objects.ts';
import { BALANCER_PORT } from '../../src/support/balancer-address.ts';
import { matchesKey, parseCertificates } from '../../src/pki/inspect.ts';
import { checksumOf } from '../../src/support/checksum.ts';
import { answerApi, signRequests } from './fake-api-server.js';
import { balancedServers } from './fake-balancer.js';
import { answerForSecrets, configOfServer } from './fake-encryption.js';
import { isSignedBy } from '../../src/pki/cluster-pki.ts';

/** For each program: the flags that name its port, its certificate and its clients' CA. */
const SERVERS = {
  etcd: { port: 2379, certificate: 'cert-file', clientCa: 'trusted-ca-file' },
  'kube-apiserver': { port: 6443, certificate: 'tls-cert-file', clientCa: 'client-ca-file' },
  'kube-controller-manager': { port: 10_257 },
  'kube-scheduler': { port: 10_259 },
};

const SYSTEM = '/api/v1/namespaces/kube-system';

const failure = (code) => Object.assign(new Error(code), { code });

/** Every name that ends in `.example` is a load balancer for all API servers. */
export function fakeNetwork(machines, etcd) {
  const serving = (machine, name) => [machine.pods.running(name)].find((container) => container?.isUp());

  const apiAddresses = () =>
    machines.filter((machine) => serving(machine, 'kube-apiserver')).map((machine) => machine.addresses[0]?.address);

  /** As the real one, it passes over a server that is not ready, or whose certificate lacks the loopback address. */
  async function behindBalancer(from) {
    if (!from.balancer) throw failure('ECONNREFUSED');
    async function readyAt(url) {
      const server = await listener(from, new URL(url)).catch(() => undefined);
      const [certificate] = parseCertificates((await server?.read(server.flag('tls-cert-file'))) ?? '');
      return certificate?.checkIP('127.0.0.1') && (await etcd.storeAt(server.machine)) && server;
    }
    const listedBy = async (url) =>
      (await readyAt(url)) ? apiAddresses().map((ip) => `https://${ip}:6443`) : undefined;
    const urls = await balancedServers(from, listedBy);
    const ready = (await Promise.all(urls.map(readyAt))).find(Boolean);
    return ready ?? listener(from, new URL(urls[0])).catch(() => Promise.reject(failure('ECONNRESET')));
  }

  async function listener(from, { hostname, port }) {
    if (Number(port) === BALANCER_PORT) return behindBalancer(from);
    const isHost = (machine) =>
      hostname === '127.0.0.1' ? machine === from : machine.addresses.some(({ address }) => address === hostname);
    const hosts = machines
      .filter((machine) => isHost(machine) || hostname.endsWith('.example'))
      .filter((machine) => machine === from || !(machine.isCutOff || from.isCutOff));
    if (hosts.length === 0) throw failure('EHOSTUNREACH');
    const isBound = ({ flag }) => [undefined, '0.0.0.0', '::', hostname].includes(flag('bind-address'));
    const found = hosts
      .flatMap((machine) => Object.keys(SERVERS).flatMap((name) => serving(machine, name) ?? []))
      .filter(({ name, flag }) => Number(flag('secure-port') ?? SERVERS[name].port) === Number(port))
      .filter(isBound);
    for (const server of found) if (await etcd.storeAt(server.machine)) return server;
    return found[0] ?? Promise.reject(failure('ECONNREFUSED'));
  }

  /** Gives the container that answers, and the subject of the client's certificate if it trusts that. */
  async function handshake(from, access) {
    const url = new URL(access.server);
    const server = await listener(from, url);
    const read = async (part) => (await server.read(server.flag(SERVERS[server.name][part] ?? ''))) ?? '';
    if (!access.insecure) {
      const certificate = verified(await read('certificate'), access.ca);
      const name = access.serverName ?? url.hostname;
      if (!certificate) throw failure('UNABLE_TO_VERIFY_LEAF_SIGNATURE');
      if (!certificate[isIP(name) ? 'checkIP' : 'checkHost'](name)) throw failure('ERR_TLS_CERT_ALTNAME_INVALID');
    }
    const client =
      access.certificate &&
      verified(access.certificate, server.name === 'etcd' ? server.trusted : await read('clientCa'), access.key ?? '');
    if (server.name === 'etcd' && !client) throw failure('EPROTO');
    return { server, subject: client?.subject };
  }

  async function managerOf(store) {
    for (const machine of machines) {
      const manager = serving(machine, 'kube-controller-manager');
      if (manager && (await etcd.storeAt(machine)) === store) return manager;
    }
  }

  /** A machine's `ports` may take the place of its kubelet's server, add a plain one, or stand for the API's `service`. Each gives a reply, or throws. */
  function answerLocally(from, { server, insecure }) {
    const { hostname, port } = new URL(server);
    if (hostname === '10.96.0.1') return (from.ports?.service ?? (() => [200, 'ok']))();
    if (![...from.addresses.map(({ address }) => address), '127.0.0.1'].includes(hostname)) return undefined;
    if (from.ports?.[port]) return from.ports[port]();
    if (port !== '10250' || !from.kubelet.pid) return undefined;
    if (!insecure) throw failure('UNABLE_TO_VERIFY_LEAF_SIGNATURE');
    return [401, 'Unauthorized'];
  }

  async function answer(from, access, request) {
    const local = await answerLocally(from, access);
    if (local) return local;
    const { server, subject } = await handshake(from, access);
    // With a port of its own for HTTP, etcd speaks nothing but gRPC on the client port.
    if (server.flag('listen-client-http-urls') && !access.isEtcd) throw failure('ECONNRESET');
    if (server.name === 'etcd') return etcd.answer(server, request);
    if (server.name !== 'kube-apiserver') return [200, healthOf(server)];
    const store = await etcd.storeAt(server.machine);
    if (!store) return [500, { message: 'etcdserver: request timed out' }];
    // An API server makes it in a cluster that lacks it.
    if (!store.get(SYSTEM)) store.put(SYSTEM, { metadata: { name: 'kube-system', uid: randomUUID() } });
    if (access.certificate && !subject) return [401, { message: 'Unauthorized' }];
    if (request.path === '/version') return [200, { gitVersion: server.image.split(':').at(-1) }];
    if (request.path === '/openid/v1/jwks' && subject) {
      if (!/\*\/\*|jwk-set/.test(request.headers.accept)) return [406, { message: 'Not Acceptable' }];
      const keys = server.trusted.match(/-----BEGIN[^]+?END[^\n]+/g).map((pem) => createPublicKey(pem));
      return [200, { keys: keys.map((key) => key.export({ format: 'jwk' })) }];
    }
    if (request.path === API_ENDPOINTS_PATH) {
      const addresses = apiAddresses().map((ip) => ({ ip }));
      return [200, { subsets: [{ addresses, ports: [{ port: 6443 }] }] }];
    }
    const config = await configOfServer(server);
    if (request.path === '/metrics' && subject && !/v1\.3[0-3]/.test(server.image))
      return [200, Buffer.from(config ? `last_config_info{id="1",hash="sha256:${checksumOf(config)}"} 1` : '')];
    // As the real one does until it has read its roles.
    if (Date.now() < server.forbidsUntil && !subject?.includes('O=system:masters'))
      return [403, { message: 'forbidden: User cannot get it' }];
    return (
      (await answerForSecrets(server, store, request)) ?? answerApi(store, request, subject, await managerOf(store))
    );
  }

  return {
    connect: (from) => (access) => {
      let open = new AbortController();
      async function send({ body, signal, ...request }) {
        signal.throwIfAborted();
        const ending = { ...request, body: body && JSON.parse(body), signal: AbortSignal.any([signal, open.signal]) };
        const [status, value] = await answer(from, access, ending);
        // etcd's snapshot comes as bytes, and not as JSON.
        if (access.isEtcd && value[Symbol.asyncIterator]) return { status, body: lines([]), events: value };
        return { status, body: lines(value[Symbol.asyncIterator] ? value : [value]) };
      }
      // As with real sockets, this breaks off what is under way, and a later request connects again.
      function close() {
        open.abort();
        open = new AbortController();
      }
      return createApi(access.server, { send, close }, access.token);
    },
    /** For a kubelet. */
    async reach(from, access) {
      const { server, subject } = await handshake(from, access);
      return subject && etcd.storeAt(server.machine);
    },
    async runControllers(machine) {
      const [manager, store] = [serving(machine, 'kube-controller-manager'), await etcd.storeAt(machine)];
      if (manager && store) await signRequests(store, manager);
    },
  };
}

// A controller manager is healthy long before it has its lease and has started its controllers.
const CONTROLLERS_START_MS = 9000;

const healthOf = ({ name, createdAt }) =>
  name === 'kube-controller-manager' && Date.now() - createdAt >= CONTROLLERS_START_MS
    ? '[+]leaderElection ok [+]job-controller ok'
    : '[+]leaderElection ok';

async function* lines(values) {
  for await (const value of values) yield Buffer.isBuffer(value) ? value : Buffer.from(`${JSON.stringify(value)}\n`);
}

const verdicts = new Map();

/** The certificate, if it is current, is from this CA, and goes with the key where one is given. */
function verified(pem, ca = '', key = undefined) {
  const id = [pem, ca, key].join();
  if (!verdicts.has(id)) {
    const [leaf] = parseCertificates(pem);
    const isSigned = isSignedBy(pem, ca);
    verdicts.set(id, isSigned && (key === undefined || matchesKey(leaf, key)) ? leaf : undefined);
  }
  const leaf = verdicts.get(id);
  return leaf && Date.parse(leaf.validFrom) <= Date.now() && Date.parse(leaf.validTo) > Date.now() ? leaf : undefined;
}
