// etcd's JSON gateway may be turned off, or moved where no other host reaches it. gRPC is always on the client port.
import type { ClientHttp2Stream } from 'node:http2';
import { Readable } from 'node:stream';
import { type TLSSocket, connect } from 'node:tls';
import { type DescMethodUnary, fromJsonString, isMessage, toJsonString } from '@bufbuild/protobuf';
import { Code, ConnectError, createClient } from '@connectrpc/connect';
import { Http2SessionManager, createGrpcTransport } from '@connectrpc/connect-node';
import { limitConnectTime, tlsOptionsOf } from '../../net/connection.ts';
import { type Reply, type Transport, connectionError, portOf } from '../../net/transport.ts';
import type { Access } from '../../pki/kubeconfig.ts';
import { hostOf } from '../../support/address.ts';
import { untilAborted } from '../../support/waiting.ts';
import { Cluster, type Entries, EntriesSchema, KV, Maintenance, type SnapshotPart } from './etcd_pb.ts';

/** To add a call: declare it in etcd.proto, run `npm run generate`, and give it its gateway path here. */
const METHODS: Record<string, DescMethodUnary> = {
  '/v3/cluster/member/list': Cluster.method.memberList,
  '/v3/cluster/member/add': Cluster.method.memberAdd,
  '/v3/cluster/member/promote': Cluster.method.memberPromote,
  '/v3/cluster/member/remove': Cluster.method.memberRemove,
  '/v3/cluster/member/update': Cluster.method.memberUpdate,
  '/v3/kv/compaction': KV.method.compact,
  '/v3/kv/deleterange': KV.method.deleteRange,
  '/v3/kv/range': KV.method.range,
  '/v3/maintenance/alarm': Maintenance.method.alarm,
  '/v3/maintenance/defragment': Maintenance.method.defragment,
  '/v3/maintenance/status': Maintenance.method.status,
};

const STATUSES: Partial<Record<Code, number>> = {
  [Code.InvalidArgument]: 400,
  [Code.FailedPrecondition]: 400,
  [Code.OutOfRange]: 400,
  [Code.Unauthenticated]: 401,
  [Code.PermissionDenied]: 403,
  [Code.NotFound]: 404,
  [Code.ResourceExhausted]: 429,
  [Code.Unavailable]: 503,
};

// An object may be of 1.5 MiB.
const MAX_REPLY_BYTES = 2 * 1024 * 1024;

const WINDOW_BYTES = 4 * 1024 * 1024;

/** With HTTP/2's default window, etcd would wait for this process after every 64 KiB of a snapshot. */
class WideSessionManager extends Http2SessionManager {
  override async request(...args: Parameters<Http2SessionManager['request']>): Promise<ClientHttp2Stream> {
    const stream = await super.request(...args);
    stream.session?.setLocalWindowSize(WINDOW_BYTES);
    return stream;
  }
}

/** Takes the requests of etcd's gateway and gives its replies, and speaks gRPC between the two. */
export function etcdTransport(access: Access): Transport {
  const { server } = access;
  let socket: TLSSocket | undefined;
  const createConnection = (): TLSSocket => {
    socket = connect({ ...tlsOptionsOf(access), host: hostOf(server), port: portOf(server), ALPNProtocols: ['h2'] });
    limitConnectTime(socket, server);
    return socket;
  };
  const sessionManager = new WideSessionManager(
    server,
    {},
    { createConnection, settings: { initialWindowSize: WINDOW_BYTES } },
  );
  const grpc = createGrpcTransport({ baseUrl: server, sessionManager, readMaxBytes: MAX_REPLY_BYTES });
  const close = (): void => {
    socket?.destroy(connectionError('ECONNRESET'));
    sessionManager.abort();
  };

  return {
    async send({ path, body = '{}', signal }) {
      if (path === '/v3/maintenance/snapshot')
        return { ...replyOf(200, ''), events: asEvents(createClient(Maintenance, grpc).snapshot({}, { signal })) };
      const method = METHODS[path];
      if (!method) return replyOf(404, '{}');
      try {
        const call = grpc.unary(method, signal, undefined, undefined, fromJsonString(method.input, body));
        const { message } = await untilAborted(call, signal);
        return replyOf(200, isMessage(message, EntriesSchema) ? jsonOf(message) : toJsonString(method.output, message));
      } catch (error) {
        // A member that vanished sends no reset, so its connection is not used again.
        if (signal.aborted) close();
        if (!(error instanceof ConnectError)) throw error;
        // Only a failure of the connection has a cause.
        if (error.cause instanceof Error) throw error.cause;
        return replyOf(STATUSES[error.code] ?? 500, JSON.stringify({ message: error.rawMessage }));
      }
    },
    close,
  };
}

/** A stream in the form of a watch. Its bytes stay bytes, since base64 would double a backup's time. */
async function* asEvents(parts: AsyncIterable<SnapshotPart>): AsyncIterable<object> {
  for await (const { blob, remainingBytes } of parts)
    yield { type: 'ADDED', object: { blob, remaining_bytes: String(remainingBytes) } };
}

/** The library builds base64 letter by letter, which for a page of values takes 80 MiB. */
function jsonOf({ kvs, more }: Entries): string {
  const base64 = (bytes: Uint8Array): string => Buffer.from(bytes).toString('base64');
  return JSON.stringify({
    kvs: kvs.map(({ key, modRevision, value }) => ({
      key: base64(key),
      mod_revision: String(modRevision),
      value: base64(value),
    })),
    more,
  });
}

const replyOf = (status: number, json: string): Reply => ({ status, body: Readable.from([Buffer.from(json)]) });
