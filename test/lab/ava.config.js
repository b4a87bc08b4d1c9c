// The tests of one run share a lab, so they run one after another.
export default {
  files: ['test/lab/**/*.test.js'],
  nodeArguments: ['--import=tsx'],
  workerThreads: false,
  concurrency: 1,
  serial: true,
  timeout: '6m',
};
