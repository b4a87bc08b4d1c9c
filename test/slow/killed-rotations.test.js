import test from 'ava';
import { interrupt, succeed } from '../helpers/control-plane-lab.js';
import {
  MARKER,
  daemonCluster,
  filesWith,
  keepAdminCertificate,
  keyNameOf,
  startSecretClient,
  statusesFor,
  untilHealthy,
  writeMarker,
} from '../helpers/hardened-lab.js';
import { eventually, removeHosts, untilReady } from '../helpers/lab.js';

const PASSES = ['trust both', 'use the new', 'drop the old'];
let cp1, cp2, w1, hosts, controlPlanes, old;

test.before(async () => {
  ({ cp1, cp2, w1, hosts, controlPlanes } = await daemonCluster('--hardened'));
  await writeMarker(cp1);
  const token = await eventually('a token', () => cp1.kubectl('create token default --duration 3h'));
  old = {
    admin: await keepAdminCertificate(cp1),
    token: `-H 'Authorization: Bearer ${token}'`,
    key: await keyNameOf(cp1),
  };
});
test.after.always(() => process.env.LAB_KEEP || removeHosts());

for (const [key, rebootsIn] of Object.entries({
  'encryption-key': 'use the new',
  'service-account-key': 'trust both',
  ca: 'drop the old',
}))
  test.serial(
    `rotate ${key} is killed in each pass, and a control plane loses its power in "${rebootsIn}"`,
    async (t) => {
      const stop = await startSecretClient(cp1, w1);
      for (const pass of PASSES) {
        const isUnderWay = `sed -n '/${pass}/,$p' /run/progress 2>/dev/null | grep -q 'cp2: applying'`;
        const { exitCode } = await interrupt(cp1, `rotate ${key} --yes`, `{ sleep 0.5; ${isUnderWay} && sleep 4; }`);
        t.is(exitCode, 137, await cp1.sh('cat /run/progress'));
        if (pass === rebootsIn) await cp2.reboot().then(() => untilReady(cp1, cp2));
      }
      await succeed(cp1, `rotate ${key} --yes`);
      t.like(await stop(), { wrong: [], lost: [] });
    },
  );

test.serial('none of the old keys is of any use', async (t) => {
  for (const options of [old.admin, old.token])
    t.deepEqual(await statusesFor(controlPlanes, options), ['401', '401', '401']);
  for (const host of controlPlanes) t.is(await filesWith(host, `:${old.key}:`), '');
  t.is(await cp2.kubectl('get secret marker -o jsonpath={.data.value}'), btoa(MARKER));
  await untilHealthy(hosts);
});
