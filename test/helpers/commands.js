// What tests run that src/index.ts does not export.
export { renewCertificates } from '../../src/workflows/certs/renew.ts';
export { daemonPass } from '../../src/workflows/daemon/pass.ts';
export { networkAdapters } from '../../src/workflows/network.ts';
