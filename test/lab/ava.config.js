// Lab hosts share this machine's processors, so the files run one after another.
export default {
  files: ['test/lab/**/*.test.js'],
  nodeArguments: ['--import=tsx'],
  workerThreads: false,
  concurrency: 1,
  serial: true,
  timeout: '6m',
};
