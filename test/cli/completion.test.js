import test from 'ava';
import { execa } from 'execa';
import { bashCompletion } from '../../src/cli/completion.ts';
import { createProgram } from '../../src/cli/program.ts';

const script = bashCompletion(createProgram());

for (const [line, expected] of [
  ['jo', 'join'],
  ['user-data ', 'join init'],
  ['config im', 'images'],
  ['join 10.0.0.1 --node-l', '--node-label'],
  ['join --profile ', 'kubeadm kops'],
  ['join --reserve = e', 'eks'],
  ['bake --role c', 'control-plane'],
  ['status -o ', 'text json'],
  ['join --config ', ''],
]) {
  test(`"nodeboot ${line}" completes to "${expected}"`, async (t) => {
    const ask = 'COMP_WORDS=("$0" "$@"); COMP_CWORD=$#; _nodeboot; echo "${COMPREPLY[*]}"';
    t.is((await execa('bash', ['-c', script + ask, 'nodeboot', ...line.split(' ')])).stdout, expected);
  });
}
