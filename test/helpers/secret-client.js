// Runs on a lab host. It writes one Secret after the other and reads an earlier one back, and prints a line for each write
// that was acknowledged and each read that was wrong. Its arguments are the server, the file of a CA, and a token.
import { readFileSync } from 'node:fs';
import { Agent, request } from 'node:https';
import { text } from 'node:stream/consumers';
import { setTimeout as delay } from 'node:timers/promises';

const [server, ca, token] = process.argv.slice(2);
const agent = new Agent({ ca: readFileSync(ca), keepAlive: true });
const headers = { 'content-type': 'application/json', authorization: `Bearer ${token}` };

const call = (method, name, body) =>
  new Promise((resolve) => {
    const options = { method, agent, headers, signal: AbortSignal.timeout(5000) };
    request(`${server}/api/v1/namespaces/default/secrets/${name}`, options, (reply) =>
      text(reply).then(
        (answer) => resolve({ status: reply.statusCode, answer }),
        () => resolve({}),
      ),
    )
      .on('error', ({ code }) => resolve({ code }))
      .end(body && JSON.stringify(body));
  });

const written = [];
for (let count = 0; ; count++, await delay(200)) {
  const name = `written-${process.pid}-${count}`;
  const { status, code = '' } = await call('POST', '', { metadata: { name }, stringData: { name } });
  if (status === 201) console.log(`wrote ${name} ${Date.now()} ${written.push(name)}`);
  if (/CERT|SIGNATURE|ISSUER/.test(code)) console.log(`wrong ${code}`);
  const earlier = written[(count * 7919) % written.length];
  const read = earlier && (await call('GET', earlier));
  // A server that is starting or stopping refuses, and says so in other words.
  const isWrong =
    read?.status === 200
      ? !read.answer.includes(btoa(earlier))
      : read?.status === 404 || /prefix|transform|decrypt/.test(read?.answer);
  if (isWrong) console.log(`wrong ${earlier} ${read.status}`);
}
