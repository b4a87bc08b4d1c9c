// Runs in a lab's hub, and makes one ConfigMap after the other until it is ended, with no retry. It prints a line for each.
// Its input is JSON: the server, the TLS options, a prefix for the names, a time limit, and the time between two.
import { Agent, request } from 'node:https';
import { json } from 'node:stream/consumers';
import { setTimeout as delay } from 'node:timers/promises';

const { server, tls, prefix, keepAlive, timeoutMs, everyMs } = await json(process.stdin);
const agent = new Agent({ ...tls, keepAlive });
const headers = { 'content-type': 'application/json' };

/** Gives why it failed, if it did. */
const create = (name) =>
  new Promise((resolve) => {
    const options = { method: 'POST', agent, headers, signal: AbortSignal.timeout(timeoutMs) };
    request(`${server}/api/v1/namespaces/default/configmaps`, options, (reply) => {
      if (reply.statusCode === 201) resolve(void reply.resume());
      else
        reply.toArray().then(
          (parts) => resolve(`${reply.statusCode} ${parts.join('')}`),
          ({ code }) => resolve(code),
        );
    })
      .on('error', ({ code }) => resolve(code))
      .end(JSON.stringify({ metadata: { name } }));
  });

for (let count = 0; ; count++) {
  const name = `${prefix}-${count}`;
  const [outcome] = await Promise.all([create(name).then((error) => ({ error, at: Date.now() })), delay(everyMs)]);
  console.log(JSON.stringify({ name, ...outcome }));
}
