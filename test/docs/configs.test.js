import test from 'ava';
import { parse, parseAllDocuments } from 'yaml';
import { KINDS } from '../../src/config/kinds.ts';
import { nodeboot } from '../helpers/cli.js';
import { configText } from '../helpers/config-text.js';
import { codeInPages, filesIn, readText } from '../helpers/docs.js';

const yamls = [
  ...codeInPages().filter(({ lang }) => lang === 'yaml'),
  ...filesIn('examples', /\.yaml$/).map((place) => ({ place, text: readText(place) })),
];

const isForKubernetes = ({ apiVersion }) =>
  /^(v1|(apps|batch|policy|rbac\.authorization\.k8s\.io)\/v1)$/.test(apiVersion);

/** The configs of nodeboot's in some YAML. What is of no known sort counts as one, so that it cannot go unchecked. */
function configsIn(text) {
  const [first] = parseAllDocuments(text).map((document) => document.toJS());
  if (text.startsWith('#cloud-config'))
    return (first.write_files ?? []).flatMap(({ path, content }) => (path.endsWith('.yaml') ? content : []));
  if (first.kind === 'KubeadmConfigTemplate') return [configText({ Join: first.spec.template.spec.joinConfiguration })];
  // The lab applies these and runs the play, and promtool checks Prometheus' files.
  return isForKubernetes(first) || first.groups || first.scrape_configs || first[0]?.hosts ? [] : [text];
}

for (const { place, text } of yamls) {
  test.serial(`${place} is valid`, async (t) => {
    t.deepEqual(
      parseAllDocuments(text).flatMap(({ errors }) => errors),
      [],
    );
    for (const input of configsIn(text)) {
      const { stdout, stderr } = await nodeboot(['config', 'validate', '--config', '-'], { input });
      t.regex(stdout, /^Valid: /, stderr);
      t.is(stderr, '');
    }
  });
}

test('no config hides in a block without a language', (t) => {
  const kinds = new RegExp(`^kind: (${Object.keys(KINDS).join('|')})`, 'm');
  t.deepEqual(
    codeInPages().filter(({ lang, text }) => lang !== 'yaml' && lang !== 'span' && kinds.test(text)),
    [],
  );
});

test("the example for Cluster API has v1beta2's form, in which extra args are a list", (t) => {
  const { apiVersion, spec } = parse(readText('examples/cluster-api/workers.yaml'));
  t.is(apiVersion, 'bootstrap.cluster.x-k8s.io/v1beta2');
  t.true(Array.isArray(spec.template.spec.joinConfiguration.nodeRegistration.kubeletExtraArgs));
});
