// A CRI server on a Unix socket. It encodes by hand, so that it checks the field numbers in api.proto.
import { once } from 'node:events';
import { createServer } from 'node:http2';

function varint(number) {
  return number < 128 ? [number] : [(number & 127) | 128, ...varint(number >> 7)];
}

export function field(number, value) {
  if (typeof value === 'number') return Buffer.from([...varint(number << 3), ...varint(value)]);
  const bytes = Buffer.from(value);
  return Buffer.concat([Buffer.from([...varint((number << 3) | 2), ...varint(bytes.length)]), bytes]);
}

export const message = (...fields) => Buffer.concat(fields);

/** `methods` maps a method's name to its reply; any other is unimplemented. Gives the calls as they come in. */
export async function serveCri(t, path, methods, api = 'v1') {
  const calls = [];
  const server = createServer().on('stream', async (stream, headers) => {
    stream.on('error', () => {});
    // As strict as CRI-O, the strictest runtime: it hangs up on any other content type.
    if (headers['content-type'] !== 'application/grpc') return stream.session.destroy();
    const request = Buffer.concat(await stream.toArray().catch(() => []));
    const [, service, method] = headers[':path'].split('/');
    calls.push({ method, request: request.subarray(5) });
    const reply = service.startsWith(`runtime.${api}.`) && methods[method];
    const head = { ':status': 200, 'content-type': 'application/grpc' };
    if (stream.destroyed) return;
    if (!reply)
      return stream.respond({ ...head, 'grpc-status': '12', 'grpc-message': 'unknown service' }, { endStream: true });
    stream.respond(head, { waitForTrailers: true });
    stream.on('wantTrailers', () => stream.sendTrailers({ 'grpc-status': '0' }));
    const prefix = Buffer.alloc(5);
    prefix.writeUInt32BE(reply.length, 1);
    stream.end(Buffer.concat([prefix, reply]));
  });
  await once(server.listen(path), 'listening');
  t.teardown(() => void server.close());
  return calls;
}

/** The replies of a runtime. `reports` is its answer to RuntimeConfig, and `config` what its verbose Status shows. */
export function runtimeReplies({ name = 'containerd', version = '1.7.24', ready = true, reports, config } = {}) {
  const condition = message(field(1, 'RuntimeReady'), field(2, Number(ready)), field(4, 'still starting'));
  const info = config ? [field(2, message(field(1, 'config'), field(2, JSON.stringify(config))))] : [];
  return {
    Version: message(field(2, name), field(3, version)),
    Status: message(field(1, field(1, condition)), ...info),
    ...(reports && { RuntimeConfig: field(1, reports === 'systemd' ? message() : field(1, 1)) }),
  };
}
