// The `slipway/workflows` entry point, for your own workflow code. It is bundled with the orchestrator's own copy of
// Temporal's SDK, so it may use only what every version in the range of the peer dependency has.
export type { Answered, Sent } from '../../contract/messages.ts';
export type { Applied, ApplyOptions, PublishOptions, PublishOutcome } from '../../contract/operations.ts';
export type { Pushed, PushOptions, Removed, SnapshotTaken } from '../../contract/operations.ts';
export type { LaunchInput, LaunchRequest, RequestChanges, ResumeChanges } from '../../contract/request.ts';
export type { Failure, Result } from '../../contract/result.ts';
export { failureOf, type StartLaunchOptions } from './children.ts';
export * from './launches.ts';
export * from './operations.ts';
