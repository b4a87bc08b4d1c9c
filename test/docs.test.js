import { existsSync, readFileSync, readdirSync } from 'node:fs';
import test from 'ava';

const root = new URL('..', import.meta.url);
const pages = [
  'README.md',
  'scripts/lab/README.md',
  ...readdirSync(new URL('docs', root)).map((name) => `docs/${name}`),
];

const anchorsOf = (url) =>
  [...readFileSync(url, 'utf8').matchAll(/^#+ (.*)$/gm)].map(
    ([, title]) =>
      `#${title
        .toLowerCase()
        .replaceAll(/[^\w -]/g, '')
        .replaceAll(' ', '-')}`,
  );

test('every link between the pages leads to a file and a heading that exist', (t) => {
  const broken = pages.flatMap((page) => {
    const links = [...readFileSync(new URL(page, root), 'utf8').matchAll(/\]\((?!https:)([^)]+)\)/g)];
    return links.flatMap(([, link]) => {
      const url = new URL(link, new URL(page, root));
      return existsSync(url) && (!url.hash || anchorsOf(url).includes(url.hash)) ? [] : [`${page}: ${link}`];
    });
  });
  t.deepEqual(broken, []);
});
