// The workflows that a Slipway worker serves.
export { answer, rerunRequest, send, stop, wait } from './calls.ts';
export { group } from './group.ts';
export { host } from './host.ts';
export { launch, resume } from './launch.ts';
export { apply, drain, du, gc, interrupt, locate, publish, push, remove, snapshot, usage, warm } from './operations.ts';
