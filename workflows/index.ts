// The workflows that a Slipway worker serves.
export { group } from './group.ts';
export { launch, resume } from './launch.ts';
export { apply, du, gc, interrupt, publish, push, remove, snapshot, usage, warm } from './operations.ts';
