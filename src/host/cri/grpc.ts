import { connect } from 'node:net';
import type { DescMessage, DescMethodUnary, MessageInitShape, MessageShape } from '@bufbuild/protobuf';
import { Code, ConnectError, type Interceptor } from '@connectrpc/connect';
import { Http2SessionManager, createGrpcTransport } from '@connectrpc/connect-node';
import { allow } from '../../support/errors.ts';
import { CgroupDriver, ContainerState, ImageService, RuntimeService, SandboxState } from './api_pb.ts';
import { type Cri, CriError } from './cri.ts';

// A booting VM can be this slow to answer even a simple call.
const QUICK_MS = 5000;
const SLOW_MS = 120_000;

// CRI-O shares its socket with an HTTP server, and drops a connection that opens with "application/grpc+proto".
const plainContentType: Interceptor = (next) => (request) => {
  request.header.set('content-type', 'application/grpc');
  return next(request);
};

export function connectCri(endpoint: string): Cri {
  const baseUrl = 'http://localhost';
  const path = endpoint.replace(/^unix:\/\//, '');
  const sessionManager = new Http2SessionManager(baseUrl, {}, { createConnection: () => connect({ path }) });
  const transport = createGrpcTransport({
    baseUrl,
    sessionManager,
    acceptCompression: [],
    interceptors: [plainContentType],
  });

  const send = async <I extends DescMessage, O extends DescMessage>(
    api: string,
    method: DescMethodUnary<I, O>,
    input: MessageInitShape<I>,
    timeoutMs?: number,
    signal?: AbortSignal,
  ): Promise<MessageShape<O>> => {
    // The two versions of the API differ only in the package's name, as far as nodeboot uses them.
    const parent = { ...method.parent, typeName: `runtime.${api}.${method.parent.name}` };
    try {
      return (await transport.unary({ ...method, parent }, signal, timeoutMs, undefined, input)).message;
    } catch (error) {
      throw signal?.aborted ? signal.reason : explain(ConnectError.from(error));
    }
  };

  const runtime = RuntimeService.method;
  const askVersion = async (api: 'v1' | 'v1alpha2'): ReturnType<Cri['version']> => {
    const { runtimeName, runtimeVersion } = await send(api, runtime.version, {}, QUICK_MS);
    return { name: runtimeName, version: runtimeVersion, api };
  };
  let versionReply: ReturnType<Cri['version']> | undefined;
  const version: Cri['version'] = () =>
    (versionReply ??= askVersion('v1').catch((error: unknown) => {
      if (isUnimplemented(error)) return askVersion('v1alpha2');
      // A runtime that is starting may answer the next call.
      versionReply = undefined;
      throw error;
    }));
  const call = async <I extends DescMessage, O extends DescMessage>(
    method: DescMethodUnary<I, O>,
    input: MessageInitShape<I>,
    timeoutMs = SLOW_MS,
  ): Promise<MessageShape<O>> => send((await version()).api, method, input, timeoutMs);
  const findImage = async (image: string): Promise<{ pinned: boolean } | undefined> =>
    (await call(ImageService.method.imageStatus, { image: { image } })).image;

  return {
    version,
    async status() {
      const { status, info } = await call(runtime.status, { verbose: true }, QUICK_MS);
      const network = { loaded: info.cniconfig, outcome: info.lastCNILoadStatus };
      return { conditions: status?.conditions ?? [], config: info.config, network };
    },
    async cgroupDriver() {
      const reply = await call(runtime.runtimeConfig, {}, QUICK_MS).catch(allow(isUnimplemented));
      return reply?.linux && (reply.linux.cgroupDriver === CgroupDriver.SYSTEMD ? 'systemd' : 'cgroupfs');
    },
    hasImage: async (image) => (await findImage(image)) !== undefined,
    isPinned: async (image) => (await findImage(image))?.pinned === true,
    async pullImage(image, signal, auth) {
      await send((await version()).api, ImageService.method.pullImage, { image: { image }, auth }, undefined, signal);
    },
    async listSandboxes() {
      const { items } = await call(runtime.listPodSandbox, {});
      return items.map(({ id, state, annotations, metadata: { name = '', namespace = '' } = {} }) => ({
        id,
        name,
        namespace,
        isStopped: state !== SandboxState.READY,
        seenAt: Date.parse(annotations['kubernetes.io/config.seen'] ?? '') || undefined,
      }));
    },
    async removeSandbox(id) {
      await call(runtime.stopPodSandbox, { id });
      await call(runtime.removePodSandbox, { id });
    },
    async listContainers() {
      const { containers } = await call(runtime.listContainers, {});
      return containers.map(({ id, podSandboxId, state, createdAt, labels }) => ({
        id,
        sandboxId: podSandboxId,
        name: labels['io.kubernetes.container.name'] ?? '',
        pod: labels['io.kubernetes.pod.name'] ?? '',
        namespace: labels['io.kubernetes.pod.namespace'] ?? '',
        state: state === ContainerState.RUNNING ? 'running' : state === ContainerState.EXITED ? 'exited' : 'other',
        createdAt: millisecondsOf(createdAt),
      }));
    },
    async containerExit(id) {
      const { status } = await call(runtime.containerStatus, { id });
      return status && { ...status, finishedAt: millisecondsOf(status.finishedAt) };
    },
    async stopContainer(containerId, graceSeconds) {
      await call(runtime.stopContainer, { containerId, timeout: BigInt(graceSeconds) });
    },
    async startJob(job) {
      const { sandboxConfig, config } = (await import('./job.ts')).configsOf(job);
      const sandbox = await call(runtime.runPodSandbox, { config: sandboxConfig });
      const { id } = await call(runtime.createContainer, { podSandboxId: sandbox.id, config, sandboxConfig });
      await call(runtime.startContainer, { id });
      return id;
    },
    close: () => sessionManager.abort(),
  };
}

const millisecondsOf = (nanoseconds: bigint): number => Number(nanoseconds / 1_000_000n);

const isUnimplemented = (error: unknown): boolean => error instanceof CriError && error.kind === 'unimplemented';

function explain({ code, rawMessage }: ConnectError): CriError {
  if (code === Code.Unimplemented) return new CriError('unimplemented', rawMessage);
  if (rawMessage.includes('EACCES')) return new CriError('denied', 'permission denied');
  if (rawMessage.includes('ECONNREFUSED')) return new CriError('failed', 'nothing listens there');
  if (rawMessage.includes('ENOENT')) return new CriError('failed', 'the socket does not exist');
  return new CriError('failed', code === Code.DeadlineExceeded ? 'it did not answer in time' : rawMessage);
}
