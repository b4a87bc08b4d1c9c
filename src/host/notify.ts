import { spawn } from 'node:child_process';

/** Tells systemd such things as `READY=1`, if it is listening. Node.js has no datagram sockets for Unix. */
export function notifySystemd(env: NodeJS.ProcessEnv, ...assignments: string[]): void {
  if (!env.NOTIFY_SOCKET) return;
  spawn('systemd-notify', assignments, { env, stdio: ['ignore', 'ignore', 'inherit'] }).on('error', (error) =>
    process.stderr.write(`warning: Cannot reach systemd: ${error.message}\n`),
  );
}
