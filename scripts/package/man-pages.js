// The man pages are the pages of docs/reference, with one for each command.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { gzipSync } from 'node:zlib';
import { projectRoot } from '../install.js';

const [{ remark }, { default: gfm }, { default: man }] = await Promise.all(
  ['remark', 'remark-gfm', 'remark-man'].map((name) => import(name)),
);

const read = (name) => readFileSync(join(projectRoot, 'docs/reference', `${name}.md`), 'utf8');
const withoutTitle = (text) => text.replace(/^# .*/, '');

/** The packages' files, by path. */
export function manPages({ version, description }) {
  const [overview, ...commands] = read('commands').split(/^## (?=nodeboot )/m);
  const pages = [
    ['nodeboot', 8, description, withoutTitle(overview)],
    ...commands.map((text) => {
      const [title, summary, ...rest] = text.split('\n\n');
      const body = [summary, ...rest].join('\n\n').replaceAll(/^### /gm, '## ');
      return [title.replace(' ', '-'), 8, summary.replace(/\.$/, ''), body];
    }),
    ['nodeboot.yaml', 5, "The fields of nodeboot's config files", withoutTitle(read('config'))],
    ['nodeboot-errors', 7, "nodeboot's error codes", withoutTitle(read('errors'))],
    ['nodeboot-metrics', 7, "The metrics of nodeboot's daemon", withoutTitle(read('metrics'))],
  ];
  const names = pages.map(([name, section]) => `**${name}**(${section})`);
  const toRoff = remark().use(gfm).use(forTerminal).use(man, { version, manual: 'nodeboot' });
  return Object.fromEntries(
    pages.map(([name, section, summary, body]) => {
      const others = name === 'nodeboot' ? names.slice(1) : [names[0]];
      const text = `# ${name}(${section}) -- ${summary}\n\n## DESCRIPTION\n\n${body}\n\n## SEE ALSO\n\n${others.join(', ')}`;
      const content = gzipSync(layOut(String(toRoff.processSync(text))), { level: 9 });
      return [`/usr/share/man/man${section}/${name}.${section}.gz`, { content, mode: 0o644 }];
    }),
  );
}

/** Hangs each description under its term, for which Markdown has no form, and keeps options from being hyphenated. */
const layOut = (roff) =>
  roff.replace('\n', '\n.nh\n.ad l\n').replaceAll(/^\.P\n(.*)\n\.RS 0\n\.P\n([^]*?)\n\.RE 0\n/gm, '.TP\n$1\n$2');

/** A host has no files for the links to lead to, and 80 columns are too few for the tables. */
const forTerminal = () => (tree) => simplify(tree)[0];

function simplify(node) {
  const children = node.children?.flatMap(simplify);
  if (node.type === 'html') return [];
  if (node.type === 'link') return children;
  if (node.type !== 'table') return [{ ...node, ...(children && { children }) }];

  const [titles, ...rows] = children.map((row) => row.children.map((cell) => cell.children));
  const paragraph = (...parts) => ({ type: 'paragraph', children: parts.flat() });
  const labelled = (cell, index) =>
    titles.length > 2 ? [...titles[index + 1], { type: 'text', value: ': ' }, ...cell] : cell;
  const entry = ([term, ...cells]) => [
    paragraph(term),
    {
      type: 'blockquote',
      children: [
        paragraph(
          ...cells
            .flatMap((cell, index) => (cell.length > 0 ? [labelled(cell, index), { type: 'break' }] : []))
            .slice(0, -1),
        ),
      ],
    },
  ];
  return [...(titles.length > 2 ? [] : [{ type: 'heading', depth: 3, children: titles[0] }]), ...rows.flatMap(entry)];
}
