import { readFile } from 'node:fs/promises';
import type { PayloadCodec } from '@temporalio/common';
import { encryptionCodec, encryptionKeys } from '../client/encryption.ts';
import type { Environment } from '../system/home.ts';
import { builtFile } from '../system/package.ts';

/**
 * The `workflowBundle` and `dataConverter` options of a Temporal worker. If there is any payload codec, the caller's or
 * the one for `SLIPWAY_ENCRYPTION_KEYS`, failure messages are encoded with it too. Temporal compiles the failure
 * converter into the workflow bundle, so that case has its own bundle.
 */
export async function convertingOptions(env: Environment, customCodecs: PayloadCodec[] = []) {
  const keys = encryptionKeys(env);
  const payloadCodecs = keys.length > 0 ? [...customCodecs, encryptionCodec(keys)] : customCodecs;
  if (payloadCodecs.length === 0) return { workflowBundle: await readBundle('#workflows'), dataConverter: {} };
  return {
    workflowBundle: await readBundle('#encrypting-workflows'),
    dataConverter: { payloadCodecs, failureConverterPath: builtFile('#encrypting-failure-converter') },
  };
}

async function readBundle(name: '#workflows' | '#encrypting-workflows') {
  return { code: await readFile(builtFile(name), 'utf8') };
}
