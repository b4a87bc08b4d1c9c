// Replaces the global in the executable. The gRPC client needs only this class, and Node.js loads all of fetch() for it.
export { Headers } from 'headers-polyfill';
