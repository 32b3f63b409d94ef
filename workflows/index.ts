// The workflows that a Slipway worker serves.
export { group } from './group.ts';
export { launch, resume } from './launch.ts';
export { apply, gc, interrupt, publish, push, remove, snapshot, warm } from './operations.ts';
