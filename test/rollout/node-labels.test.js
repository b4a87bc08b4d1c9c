import test from 'ava';
import { announcementOf, reportOf } from '../../src/rollout/node-labels.ts';

const nodeWith = (text) => ({ metadata: { annotations: { 'nodeboot/rollout': text, 'nodeboot/daemon': text } } });

test("a node's words cannot steer a terminal or fill it", (t) => {
  const message = `\u001B[2J${'x'.repeat(50_000)}${'\nmore'.repeat(10_000)}`;
  const { error, room } = reportOf(
    nodeWith(JSON.stringify({ id: 'a', state: 'failed', error: { message }, room: { pods: 'x', cpu: 1 } })),
    'a',
  );
  t.false(error.message.includes('\u001B'));
  t.true(error.message.length < 2000);
  t.deepEqual([error.code, room], ['INTERNAL', { cpu: 1 }]);
});

test('what is no report of this rollout counts for nothing', (t) => {
  const deep = `{"id":"a","state":"done","selected":${'{"a":'.repeat(20_000)}1${'}'.repeat(20_001)}`;
  for (const text of ['', '[]', 'null', '{"id":"b","state":"done"}', '{"id":"a","state":"constructor"}', deep])
    t.is(reportOf(nodeWith(text), 'a'), undefined);
  t.is(announcementOf(nodeWith(deep)), undefined);
});
