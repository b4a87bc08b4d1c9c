import lab from '../lab/ava.config.js';

export default { ...lab, files: ['test/slow/**/*.test.js'], timeout: '30m' };
