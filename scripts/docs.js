// `npm run docs`: writes docs/reference from the code. test/docs/reference.test.js fails while it is stale.
import { writeFileSync } from 'node:fs';
import { referencePages } from './reference/pages.js';

for (const { path, text } of await referencePages()) writeFileSync(path, text);
