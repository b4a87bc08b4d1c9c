// What tests run that src/index.ts does not export.
export { renewCertificates } from '../../src/commands/renew.ts';
export { daemonPass } from '../../src/commands/daemon/pass.ts';
export { networkAdapters } from '../../src/run/network.ts';
