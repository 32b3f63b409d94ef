import { createReadStream } from 'node:fs';
import { decodeText, readDocument } from '../../contract/document.ts';
import { invalidRequest, messageOf } from '../../contract/failure.ts';
import { LIMITS } from '../../contract/fields.ts';
import { isMapping } from '../../contract/parse.ts';
import { readUpTo } from '../../system/files.ts';

/** The text of the file that a flag names, or of standard input for `-`. */
export async function readTextFile(field: string, file: string): Promise<string> {
  return decodeText(await readBytes(field, file), invalidFile(field, file));
}

export async function readRequestFile(file: string): Promise<Record<string, unknown>> {
  const document = readDocument(await readBytes('file', file), invalidFile('file', file)) ?? {};
  if (!isMapping(document)) throw invalidFile('file', file)('must hold a mapping of fields, such as `repo: …`.');
  return document;
}

async function readBytes(field: string, file: string): Promise<Buffer> {
  try {
    return await readUpTo(file === '-' ? process.stdin : createReadStream(file), LIMITS.fileBytes);
  } catch (error) {
    throw invalidFile(field, file)(`cannot be read: ${messageOf(error)}`);
  }
}

function invalidFile(field: string, file: string) {
  return (problem: string) => invalidRequest(field, `${file === '-' ? 'standard input' : file} ${problem}`);
}
