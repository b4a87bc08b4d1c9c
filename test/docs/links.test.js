import { existsSync, readFileSync } from 'node:fs';
import test from 'ava';
import { PAGES, ROOT, readText } from '../helpers/docs.js';

const anchorsOf = (url) =>
  [...readFileSync(url, 'utf8').matchAll(/^#+ (.*)$/gm)].map(
    ([, title]) =>
      `#${title
        .toLowerCase()
        .replaceAll(/[^\w -]/g, '')
        .replaceAll(' ', '-')}`,
  );

test('every link between the pages leads to a file and a heading that exist', (t) => {
  const broken = PAGES.flatMap((page) => {
    const links = [...readText(page).matchAll(/\]\((?!https:)([^)]+)\)/g)];
    return links.flatMap(([, link]) => {
      const url = new URL(link, new URL(page, ROOT));
      return existsSync(url) && (!url.hash || anchorsOf(url).includes(url.hash)) ? [] : [`${page}: ${link}`];
    });
  });
  t.deepEqual(broken, []);
});

test('the README leads to every page', (t) => {
  const unlisted = PAGES.filter((page) => page !== 'README.md' && !readText('README.md').includes(`](${page})`));
  t.deepEqual(unlisted, []);
});
