// `npm run compare -- FOLDER`: gives each config in a folder to kubeadm and to nodeboot, in the lab. It fails unless
// both take it or both refuse it, and what they render means the same.
import { readdirSync } from 'node:fs';
import { resolve } from 'node:path';

process.env.LAB_NAME ??= 'labtestcompare';
const { removeHosts } = await import('../test/helpers/lab.js');
const { findDifferences } = await import('./compare/meaning.js');
const { startTools } = await import('./compare/tools.js');

const folder = resolve(process.env.INIT_CWD ?? '.', process.argv[2] ?? '');
const names = process.argv[2] ? readdirSync(folder).filter((name) => /\.(ya?ml|json)$/.test(name)) : [];
if (names.length === 0) {
  console.error('Usage: npm run compare -- FOLDER, which holds *.yaml, *.yml or *.json files');
  process.exit(2);
}

function judge({ kubeadm, nodeboot }) {
  if (kubeadm.refusal && nodeboot.refusal) return { verdict: 'both refuse it', problems: [] };
  if (kubeadm.refusal) return { verdict: 'only kubeadm refuses it', problems: [kubeadm.refusal] };
  if (nodeboot.refusal) return { verdict: 'only nodeboot refuses it', problems: [nodeboot.refusal] };
  const problems = findDifferences(kubeadm.rendered, nodeboot.rendered);
  const count = Object.keys(kubeadm.rendered).length;
  const verdict = problems.length > 0 ? 'they render it differently' : `${count} files and objects mean the same`;
  return { verdict: `both take it; ${verdict}`, problems };
}

const failed = new Set();
try {
  const tools = await startTools(folder);
  for (const name of names.sort()) {
    for await (const { command, ...outcomes } of tools.run(name)) {
      const { verdict, problems } = judge(outcomes);
      const { isValid = !outcomes.nodeboot.refusal, refusal } = outcomes.nodeboot;
      if (isValid === Boolean(refusal)) problems.push(`'nodeboot config validate' disagrees with ${command}`);
      console.log(`${problems.length > 0 ? 'FAIL' : 'ok  '}  ${name}, ${command}: ${verdict}`);
      for (const problem of problems) console.log(`        ${problem}`);
      if (problems.length > 0) failed.add(name);
    }
  }
} finally {
  await removeHosts();
}
console.log(`${names.length - failed.size} of ${names.length} configs are the same to both tools.`);
process.exitCode = failed.size > 0 ? 1 : 0;
