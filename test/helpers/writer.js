// Runs in a lab's hub, and makes one ConfigMap after the other until it is ended. It prints a line for each that the
// API server acknowledges. Its input is JSON: the server, the TLS options, a prefix for the names, and a time limit.
import { Agent, request } from 'node:https';
import { json } from 'node:stream/consumers';
import { setTimeout as delay } from 'node:timers/promises';

const { server, tls, prefix, keepAlive, timeoutMs } = await json(process.stdin);
const agent = new Agent({ ...tls, keepAlive });
const headers = { 'content-type': 'application/json' };

const create = (name) =>
  new Promise((resolve) => {
    const options = { method: 'POST', agent, headers, signal: AbortSignal.timeout(timeoutMs) };
    request(`${server}/api/v1/namespaces/default/configmaps`, options, (reply) =>
      resolve(reply.resume().statusCode === 201),
    )
      .on('error', () => resolve(false))
      .end(JSON.stringify({ metadata: { name } }));
  });

for (let count = 0; ; await delay(100)) {
  const name = `${prefix}-${count++}`;
  if (await create(name)) console.log(JSON.stringify({ name, at: Date.now() }));
}
