// A program for a lab host. It puts TLS and logins before the lab's registry, and logs each login that it is sent.
import { appendFileSync, readFileSync } from 'node:fs';
import { request } from 'node:http';
import { createServer } from 'node:https';

const { address, registry, cert, key, log, fronts } = JSON.parse(readFileSync(process.argv[2], 'utf8'));

for (const { port, login, byToken } of fronts) {
  const basic = `Basic ${Buffer.from(login).toString('base64')}`;
  const bearer = `Bearer token-${port}`;
  const challenge = byToken ? `Bearer realm="https://${address}:${port}/token",service="lab"` : 'Basic realm="lab"';
  createServer({ cert, key }, ({ url, method, headers: { authorization = '', accept = '*/*' } }, reply) => {
    if (authorization.startsWith('Basic '))
      appendFileSync(log, `${port} ${Buffer.from(authorization.slice(6), 'base64')}\n`);
    if (url.startsWith('/token')) {
      if (method !== 'GET') return reply.writeHead(404).end();
      return authorization === basic ? reply.end(`{"token":"token-${port}"}`) : reply.writeHead(401).end();
    }
    if (authorization !== (byToken ? bearer : basic))
      return reply.writeHead(401, { 'www-authenticate': challenge }).end();
    const path = url.replace('/v2/cache/', '/v2/');
    request(`http://${registry}${path}`, { method, headers: { accept } }, (answer) =>
      answer.pipe(reply.writeHead(answer.statusCode, answer.headers)),
    ).end();
  }).listen(port, address);
}
