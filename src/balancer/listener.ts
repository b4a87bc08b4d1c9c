// Passes TCP through. TLS runs from the client to the API server, so the balancer sees no request and holds no key for it.
import { once } from 'node:events';
import { type Server, type Socket, connect, createServer } from 'node:net';
import { portOf } from '../net/transport.ts';
import { hostOf } from '../support/address.ts';
import { sleep, withDeadline } from '../support/waiting.ts';
import type { Pool } from './pool.ts';

const NEXT_AFTER_MS = 500;
// A Go client gives its handshake this long.
const DIAL_WITHIN_MS = 10_000;
const OPTIONS = { allowHalfOpen: true, noDelay: true };

export const createListener = (pool: Pool): Server => createServer(OPTIONS, (client) => void passThrough(client, pool));

async function passThrough(client: Socket, pool: Pool): Promise<void> {
  client.on('error', () => {});
  const dialled = await dial(pool.candidates()).catch(() => undefined);
  if (!dialled || client.destroyed) return void [client, dialled?.socket].forEach((socket) => socket?.destroy());
  const { url, socket: server } = dialled;
  const destroy = (): void => [client, server].forEach((socket) => socket.destroy());
  const detach = pool.attach(url, {
    get bytesRead() {
      return server.bytesRead;
    },
    destroy,
  });
  server.on('close', detach);
  for (const [from, to] of [
    [client, server],
    [server, client],
  ] as const)
    from.on('close', (hadError) => (hadError ? destroy() : to.destroySoon())).pipe(to);
}

/** The first server to accept. One that is slow keeps its chance while the next is tried. */
function dial(urls: string[]): Promise<{ url: string; socket: Socket }> {
  return withDeadline(undefined, DIAL_WITHIN_MS, async (signal) => {
    const sockets: Socket[] = [];
    const attempts: Promise<{ url: string; socket: Socket }>[] = [];
    let winner: Awaited<(typeof attempts)[number]> | undefined;
    try {
      for (const url of urls) {
        const socket = connect({
          ...OPTIONS,
          host: hostOf(url),
          port: portOf(url),
          keepAlive: true,
          keepAliveInitialDelay: 15_000,
        });
        sockets.push(socket.on('error', () => {}));
        attempts.push(once(socket, 'connect', { signal }).then(() => ({ url, socket })));
        winner = await Promise.race([
          Promise.any(attempts),
          attempts.at(-1)!,
          sleep(NEXT_AFTER_MS, signal) as Promise<undefined>,
        ]).catch(() => undefined);
        if (winner) break;
      }
      return (winner ??= await Promise.any(attempts));
    } finally {
      for (const socket of sockets) if (socket !== winner?.socket) socket.destroy();
    }
  });
}
