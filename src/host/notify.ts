import { execa } from 'execa';

/** Tells systemd such things as `READY=1`, if it is listening. Node.js has no datagram sockets for Unix. */
export function notifySystemd(env: NodeJS.ProcessEnv, ...assignments: string[]): void {
  if (!env.NOTIFY_SOCKET) return;
  const stdio = ['ignore', 'ignore', 'inherit'] as const;
  void execa('systemd-notify', assignments, { env, extendEnv: false, stdio, cleanup: false, reject: false }).then(
    ({ code, originalMessage }) => code && process.stderr.write(`warning: Cannot reach systemd: ${originalMessage}\n`),
  );
}
