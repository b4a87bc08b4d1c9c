import test from 'ava';
import { liveLines } from '../../src/rollout/report.cli.ts';
import { createTerminal } from '../../src/cli/terminal.ts';

const fleet = (count, stateOf) =>
  Array.from({ length: count }, (_, index) => ({
    name: `n${index}`,
    role: 'worker',
    kubeletVersion: 'v1.34.3',
    state: stateOf(index),
  }));

test('a thousand nodes take a row for each state', (t) => {
  t.deepEqual(liveLines(fleet(1000, (index) => (index < 1 ? 'done' : index < 101 ? 'applying' : 'waiting'))), [
    '100 applying, 899 waiting, 1 done',
    '  NODE                           ROLE    KUBELET  STATE',
    '  n0                             worker  v1.34.3  done',
    '  n1, n2, n3 and 97 more         worker  v1.34.3  applying',
    '  n101, n102, n103 and 896 more  worker  v1.34.3  waiting',
  ]);
});

test('the live table is cut to the terminal, and is erased before anything else is printed', async (t) => {
  const written = [];
  let isDrawn;
  const drawing = new Promise((resolve) => (isDrawn = resolve));
  const stream = { isTTY: true, rows: 5, columns: 11, write: (text) => (written.push(text), isDrawn()) };
  const terminal = createTerminal(stream, { NO_COLOR: '1' }, false);
  t.true(terminal.live(() => liveLines(fleet(9, () => 'waiting'))));
  // The spinner's timer does not keep a process alive.
  const alive = setInterval(() => {}, 1000);
  await drawing.finally(() => clearInterval(alive));
  terminal.warn('mind');
  terminal.settle();
  t.deepEqual(written.slice(0, 2), [
    '\r\u001B[K9 waiting\n  NODE  RO\n  n0    wo\n\r⠙ 0s',
    '\r\u001B[3A\u001B[Jwarning: mind\n',
  ]);
  t.false(createTerminal({ write() {} }, {}, false).live(() => []));
});
