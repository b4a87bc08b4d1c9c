import { once } from 'node:events';
import { createSecureServer } from 'node:http2';
import { Code, ConnectError } from '@connectrpc/connect';
import { connectNodeAdapter } from '@connectrpc/connect-node';
import test from 'ava';
import { Cluster } from '../../src/etcd/grpc/etcd_pb.ts';
import { connectEtcd } from '../../src/etcd/members.ts';
import { connectToEtcd } from '../../src/etcd/grpc/connect.ts';
import { issue } from '../../src/pki/cluster-pki.ts';
import { generateKey } from '../../src/pki/keys.ts';
import { TimedOut } from '../../src/support/waiting.ts';

async function selfSigned() {
  const key = await generateKey('ECDSA-P256');
  const subject = { commonName: 'etcd', altNames: ['127.0.0.1'], usages: ['server', 'client'], isCa: true };
  return { key, certificate: await issue(subject, key, 3_600_000) };
}

const pair = await selfSigned();
const ID = 2n ** 64n - 1n;
const PEER = 'https://10.0.0.2:2380';

/** A client port that speaks only gRPC, as etcd's does when it has listen-client-http-urls. */
async function startMember(t, service, access) {
  const routes = (router) => router.service(Cluster, service);
  const tls = { key: pair.key, cert: pair.certificate, ca: pair.certificate, requestCert: true };
  const server = createSecureServer(tls, connectNodeAdapter({ routes, connect: false, grpcWeb: false }));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const url = `https://127.0.0.1:${server.address().port}`;
  const api = connectToEtcd({ server: url, ca: pair.certificate, ...pair, isEtcd: true, ...access });
  t.teardown(() => (api.close(), void server.close()));
  return { api, server };
}

/** Its deadline comes with the first line of progress that matches. */
function waiting(until = /never/) {
  const deadline = new AbortController();
  const lines = [];
  const step = (line) => lines.push(line) && until.test(line) && deadline.abort(new TimedOut());
  return { signal: deadline.signal, reporter: { step }, lines, deadline };
}

function voter() {
  let members = [];
  let hasCaughtUp = false;
  return {
    memberList: () => ({ members }),
    memberAdd: ({ peerUrls, isLearner }) => ({ members: (members = [{ id: ID, peerUrls, isLearner }]) }),
    memberPromote({ id }) {
      const isEarly = !hasCaughtUp;
      hasCaughtUp = true;
      if (isEarly) throw new ConnectError('not in sync with leader', Code.FailedPrecondition);
      members.find((member) => member.id === id).isLearner = false;
      return { members };
    },
    memberRemove: ({ id }) => ({ members: (members = members.filter((member) => member.id !== id)) }),
  };
}

test('a member is added, promoted and removed over gRPC', async (t) => {
  const etcd = connectEtcd([(await startMember(t, voter())).api]);
  const wait = waiting();
  t.deepEqual(await etcd.addLearner(PEER, wait), [{ ID: `${ID}`, peerURLs: [PEER], isLearner: true }]);
  await etcd.promote(PEER, wait);
  t.regex(wait.lines.join(), /answered 400: not in sync with leader$/);
  t.deepEqual(await etcd.members(wait), [{ ID: `${ID}`, peerURLs: [PEER] }]);
  t.deepEqual([await etcd.remove(PEER, wait), await etcd.remove(PEER, wait)], [true, false]);
});

for (const [version, code] of Object.entries({ 3.5: Code.Unavailable, 3.6: Code.FailedPrecondition })) {
  test(`a learner of etcd ${version} is passed over`, async (t) => {
    let asked = 0;
    const wait = waiting();
    const memberList = () => {
      if (++asked > 1) wait.deadline.abort(new TimedOut());
      throw new ConnectError('etcdserver: rpc not supported for learner', code);
    };
    const members = [await startMember(t, { memberList }), await startMember(t, voter())];
    t.deepEqual(await connectEtcd(members.map(({ api }) => api)).members(wait), []);
  });
}

test('a member that is down is named in plain words, and is used again when it is back', async (t) => {
  const { api, server } = await startMember(t, voter());
  const { port } = server.address();
  await new Promise((resolve) => server.close(resolve));
  const etcd = connectEtcd([api]);
  await t.throwsAsync(etcd.members(waiting(/./)), { code: 'ETCD_UNAVAILABLE', message: /connection was refused$/ });
  await once(server.listen(port, '127.0.0.1'), 'listening');
  t.deepEqual(await etcd.members(waiting()), []);
});

test('a member of another CA is refused at once', async (t) => {
  const { api } = await startMember(t, voter(), { ca: (await selfSigned()).certificate });
  await t.throwsAsync(connectEtcd([api]).members(waiting(/./)), { code: 'TLS_UNTRUSTED' });
});

test('a call that outlasts its deadline leaves the client fit for the undo', async (t) => {
  const wait = waiting();
  const memberList = () => (wait.signal.aborted ? {} : new Promise(() => wait.deadline.abort(new TimedOut())));
  const etcd = connectEtcd([(await startMember(t, { memberList })).api]);
  await t.throwsAsync(etcd.members(wait), { instanceOf: TimedOut });
  t.deepEqual(await etcd.members(waiting()), []);
});

test('an advertised address that is no URL is passed over, in a short line', async (t) => {
  const broken = connectToEtcd({ server: 'x'.repeat(100_000), isEtcd: true });
  const etcd = connectEtcd([broken, (await startMember(t, voter())).api]);
  const wait = waiting();
  t.deepEqual(await etcd.members(wait), []);
  t.true(wait.lines[0].length < 1000);
  broken.close();
});
