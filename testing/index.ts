// The `slipway/testing` entry point, for your own tests.
export * from '../worker/replay.ts';
export type { OperationCall, Script, ScriptedCall, ScriptedUpdate, StepCallDetails } from './script.ts';
export { startScriptedWorker, type ScriptedWorker, type ScriptedWorkerOptions } from './scripted-worker.ts';
