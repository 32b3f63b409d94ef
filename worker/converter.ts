import { readFile } from 'node:fs/promises';
import type { PayloadCodec } from '@temporalio/common';
import { encryptionCodec, encryptionKeys } from '../client/encryption.ts';
import type { Environment } from '../system/home.ts';
import { builtFile } from '../system/package.ts';

/** A worker's workflow code and data converter. With any codec, the messages of failures go through it too. */
export async function convertingOptions(env: Environment, own: PayloadCodec[] = []) {
  const keys = encryptionKeys(env);
  const payloadCodecs = keys.length > 0 ? [...own, encryptionCodec(keys)] : own;
  const code = await readFile(builtFile('#workflows'), 'utf8');
  if (payloadCodecs.length === 0) return { workflowBundle: { code }, dataConverter: {} };
  Object.assign(globalThis, { slipwayEncrypts: true });
  return {
    // The first line names the SDK's version.
    workflowBundle: { code: code.replace('\n', '\nglobalThis.slipwayEncrypts = true;') },
    dataConverter: {
      payloadCodecs,
      failureConverterPath: builtFile('#failure-converter'),
    },
  };
}
