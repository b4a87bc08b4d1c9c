import type { Command } from 'commander';
import { addCommonOptions, addExamples } from '../cli/command.ts';

export function addBalancer(program: Command): void {
  const command = program
    .command('balancer')
    .description("pass this node's connections to a ready API server; run by nodeboot-balancer.service");
  // It runs no job, since the code for jobs would then stay in memory.
  addCommonOptions(command).action(async () => (await import('./process.cli.ts')).runBalancer());
  addExamples(command, 'nodeboot balancer');
}
