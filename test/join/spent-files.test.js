import test from 'ava';
import { parse } from 'yaml';
import { pass } from '../helpers/fake-clock.js';
import { TOKEN } from '../helpers/fake-cluster.js';
import { CERTIFICATE_KEY, fakeWorld } from '../helpers/fake-control-plane.js';
import { configText } from '../helpers/config-text.js';
import { outputOf } from '../helpers/commands.js';
import { resultOf, succeed } from '../helpers/fake-upgrade.js';

const SECRETS = '/api/v1/namespaces/kube-system/secrets';
const GIVEN = {
  'a token file': `--token-file /srv/token --upload-certs --certificate-key ${CERTIFICATE_KEY}`,
  'two tokens': '--config /srv/tokens.yaml',
};

for (const [title, options] of Object.entries(GIVEN)) {
  test.serial(`init again changes nothing on a node whose user-data held ${title}`, async (t) => {
    const world = fakeWorld(t);
    const cp1 = await world.machine('cp1');
    const bootstrapTokens = [{ token: TOKEN }, { token: 'ghijkl.0123456789abcdef' }];
    cp1.write({ '/srv/token': TOKEN, '/srv/tokens.yaml': configText({ InitConfiguration: { bootstrapTokens } }) });
    const { write_files: files } = parse(await outputOf(cp1, `nodeboot user-data init ${options}`));
    cp1.write(Object.fromEntries(files.map(({ path, content }) => [path, content])));
    await succeed(cp1, 'init');
    t.false('/etc/nodeboot/token' in cp1.tree());
    await pass(15_000);
    t.like(await succeed(cp1, 'init'), { changed: false, token: TOKEN });

    // As when they have expired.
    const api = await cp1.api();
    for (const id of ['abcdef', 'ghijkl']) api.objects.delete(`${SECRETS}/bootstrap-token-${id}`);
    t.false((await succeed(cp1, 'init')).changed);

    t.like(await resultOf(cp1, 'init --token-file /srv/misspelt'), { exitCode: 2 });
  });
}

test.serial('a new host needs the token file, though it is one to be deleted', async (t) => {
  const cp1 = await fakeWorld(t).machine('cp1');
  const Nodeboot = { tokenFile: '/etc/nodeboot/token', deleteOnSuccess: ['/etc/nodeboot/token'] };
  cp1.write({ '/etc/nodeboot/config.yaml': configText({ Nodeboot }) });
  t.like(await resultOf(cp1, 'init'), { exitCode: 2 });
});
