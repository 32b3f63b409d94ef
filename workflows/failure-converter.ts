import { DefaultFailureConverter } from '@temporalio/common';

/**
 * A payload codec leaves a failure's message readable, unless that is moved into a payload. Workflow code has no
 * environment, so a worker that encrypts sets this global: in its own process, and at the top of the bundle.
 */
export const failureConverter = new DefaultFailureConverter({
  encodeCommonAttributes: 'slipwayEncrypts' in globalThis,
});
