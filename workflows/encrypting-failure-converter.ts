import { DefaultFailureConverter } from '@temporalio/common';

/**
 * Moves a failure's message and stack trace into a payload, so that the payload codec encrypts them too. Without this
 * they stay readable in the workflow history. Only a worker that has a payload codec uses it.
 */
export const failureConverter = new DefaultFailureConverter({ encodeCommonAttributes: true });
