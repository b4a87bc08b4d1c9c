import lab from '../lab/ava.config.js';

// The machine is emulated, and takes minutes to boot.
export default { ...lab, files: ['test/vm/**/*.test.js'], failFast: true, timeout: '30m' };
