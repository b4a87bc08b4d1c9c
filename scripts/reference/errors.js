import { readFileSync } from 'node:fs';
import ts from 'typescript';
import { WARNING_CODES } from '../../src/support/warning-codes.ts';
import { code, page, table } from './markdown.js';

const SOURCE = 'src/support/error-codes.ts';

export function errorsPage() {
  const text = readFileSync(new URL(`../../${SOURCE}`, import.meta.url), 'utf8');
  const file = ts.createSourceFile(SOURCE, text, ts.ScriptTarget.Latest, true);
  const { properties } = file.statements[0].declarationList.declarations[0].initializer.expression;
  return page(
    'Error codes',
    SOURCE,
    'With `-o json`, a failure has one of these in `error.code`. [Troubleshooting](../troubleshooting.md#exit-codes) says which exit codes are worth another try.',
    table(['Code', 'Exit', 'Cause', 'Remedy'], properties.map(rowOf)),
    '## Warnings',
    'With `-o json`, each of `warningDetails` has one of these in `code`.',
    table(
      ['Code', 'Meaning'],
      Object.entries(WARNING_CODES).map(([name, meaning]) => [code(name), meaning]),
    ),
  );
}

function rowOf(property) {
  const [{ comment, tags: [remedy] = [] } = {}] = ts.getJSDocCommentsAndTags(property);
  if (!comment || !remedy) throw new Error(`${property.name.text} needs a comment with a @remedy in ${SOURCE}`);
  const cell = (text) => text.replaceAll('\n', ' ').replaceAll('](docs/', '](../');
  return [code(property.name.text), property.initializer.text, cell(comment), cell(remedy.comment)];
}
