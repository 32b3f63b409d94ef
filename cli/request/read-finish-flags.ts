import { readDocument } from '../../contract/document.ts';
import { invalidRequest } from '../../contract/failure.ts';
import { isBlank } from '../../contract/parse.ts';
import type { FinishFlags } from './finish-flags.ts';
import { readTextFile } from './read-file.ts';
import { omitUndefined, parsePairs } from './values.ts';

/** Takes these flags out, and returns the request's fields for them, with the other flags. */
export async function readFinishFlags<Flags extends FinishFlags>(flags: Flags) {
  const { check, attempts, checkTimeout, outputSchema, publish, publishBranch, publishPr, ...rest } = flags;
  const { publishReview, publishStatus, message, title, bodyFile, draft, prLabel, ...others } = rest;
  for (const [field, value] of Object.entries({
    check,
    'publish.branch': publishBranch,
    'publish.review': publishReview,
    'publish.status': publishStatus,
  }))
    if (value !== undefined && isBlank(value))
      throw invalidRequest(field, 'is empty.', 'Give it a value, or leave the flag out.');
  const body = bodyFile === undefined ? undefined : await readTextFile('publish.pullRequest.body', bodyFile);
  const pullRequest = omitUndefined({ title, body, draft, labels: prLabel }) ?? (publishPr ? {} : undefined);
  const without = [...(check === false ? ['check'] : []), ...(publish === false ? ['publish'] : [])];
  const fields = {
    check: omitUndefined({ script: check === false ? undefined : check, attempts, timeout: checkTimeout }),
    outputSchemas: await readSchemas(outputSchema),
    publish: omitUndefined({
      branch: publishBranch,
      message,
      pullRequest,
      review: publishReview,
      status: publishStatus,
    }),
    without: without.length > 0 ? without : undefined,
  };
  return { fields, others };
}

async function readSchemas(pairs: string[] | undefined): Promise<Record<string, unknown> | undefined> {
  const schemas = [];
  for (const [path, file] of Object.entries(parsePairs('outputSchemas', pairs, 'PATH=SCHEMA-FILE') ?? {})) {
    const field = `outputSchemas.${path}`;
    const text = await readTextFile(field, file);
    schemas.push([
      path,
      readDocument(Buffer.from(text), (problem) => invalidRequest(field, `${file} ${problem}`), { keepsTypes: true }),
    ] as const);
  }
  return pairs && Object.fromEntries(schemas);
}
