import { type Connect, createApi } from '../../kube/api.ts';
import type { Transport } from '../../net/transport.ts';

/** A client for a member of etcd. gRPC is slow to load and few runs need it, so it loads at the first request. */
export const connectToEtcd: Connect = (access) => {
  let loading: Promise<Transport> | undefined;
  const load = async (): Promise<Transport> => (await import('./transport.ts')).etcdTransport(access);
  return createApi(access.server, {
    send: async (request) => (await (loading ??= load())).send(request),
    close: () => void loading?.then((transport) => transport.close()).catch(() => {}),
  });
};
