/** Loads what a join needs, for the start-up snapshot. Any other module is still loaded when it is first asked for. */
export async function warmUp(): Promise<void> {
  await Promise.all([
    import('../config/config.ts'),
    import('../host/cri/grpc.ts'),
    import('../pki/x509.ts'),
    import('./config-files.ts'),
    import('./join/join.ts'),
    import('./join/worker.ts'),
  ]);
}
