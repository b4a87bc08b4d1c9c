import { type Connect, createApi } from '../../kube/api.ts';
import { lazyTransport } from '../../net/transport.ts';

/** A client for a member of etcd. gRPC is slow to load and few runs need it, so it loads at the first request. */
export const connectToEtcd: Connect = (access) =>
  createApi(
    access.server,
    lazyTransport(async () => (await import('./transport.ts')).etcdTransport(access)),
  );
