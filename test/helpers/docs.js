import { readFileSync, readdirSync } from 'node:fs';
import { remark } from 'remark';
import gfm from 'remark-gfm';

export const ROOT = new URL('../../', import.meta.url);

export const readText = (path) => readFileSync(new URL(path, ROOT), 'utf8');

export const filesIn = (folder, pattern) =>
  readdirSync(new URL(folder, ROOT), { recursive: true }).flatMap((name) =>
    pattern.test(name) ? `${folder}/${name}` : [],
  );

export const PAGES = ['README.md', 'scripts/lab/README.md', ...filesIn('docs', /\.md$/)];

const flatten = (node) => [node, ...(node.children ?? []).flatMap(flatten)];

/** Each code block and code span of the pages, with its `place`. */
export const codeInPages = () =>
  PAGES.flatMap((page) =>
    flatten(remark().use(gfm).parse(readText(page)))
      .filter(({ type }) => type === 'code' || type === 'inlineCode')
      .map(({ type, lang, value, position }) => ({
        place: `${page}:${position.start.line}`,
        lang: type === 'code' ? lang : 'span',
        text: value,
      })),
  );
