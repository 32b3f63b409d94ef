// The built SDK and Temporal's client. Tests take them from here, so that each Jest worker loads them once.
import type * as Temporal from '@temporalio/client';
import type * as Sdk from '../../client/index.ts';
import { importOnce } from './import-once.ts';

export const { connect, LaunchFailure } = await importOnce<typeof Sdk>('slipway');
export const { Client, Connection, WithStartWorkflowOperation } =
  await importOnce<typeof Temporal>('@temporalio/client');
