import { readFile } from 'node:fs/promises';
import type { PayloadCodec } from '@temporalio/common';
import { encryptionCodec, encryptionKeys } from '../client/encryption.ts';
import type { Environment } from '../system/home.ts';
import { builtFile } from '../system/package.ts';

/** A worker's workflow code and data converter. With keys, payloads and the messages of failures are encrypted. */
export async function convertingOptions(env: Environment, own: PayloadCodec[] = []) {
  const keys = encryptionKeys(env);
  const code = await readFile(builtFile('#workflows'), 'utf8');
  if (keys.length === 0) return { workflowBundle: { code }, dataConverter: { payloadCodecs: own } };
  Object.assign(globalThis, { slipwayEncrypts: true });
  return {
    // The first line names the SDK's version.
    workflowBundle: { code: code.replace('\n', '\nglobalThis.slipwayEncrypts = true;') },
    dataConverter: {
      payloadCodecs: [...own, encryptionCodec(keys)],
      failureConverterPath: builtFile('#failure-converter'),
    },
  };
}
