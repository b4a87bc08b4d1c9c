// Makes release/nodeboot, or release/lts. Usage: executable.js [--lts | [--node PATH] [--node-license FILE]]
import { parseArgs } from 'node:util';
import { RELEASE, buildExecutable } from './executable/build.js';
import { NODE_OPTIONS, chooseNode, missingLicence } from './executable/node.js';
import { inScratch } from './scratch.js';

const { values } = parseArgs({ options: NODE_OPTIONS });

await inScratch(RELEASE, async (work) => {
  const node = chooseNode(values, work);
  // A build for the lab is not passed on, so it may go without.
  const problem = missingLicence(node);
  if (problem) console.warn(`warning: ${problem}`);
  await buildExecutable(node, work);
});
