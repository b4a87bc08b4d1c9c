import { bundle } from './bundle.js';

await bundle('src/cli/main.ts', 'dist/nodeboot.cjs', { banner: { js: '#!/usr/bin/env node' } });
