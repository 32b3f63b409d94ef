// The workflows that a Slipway worker serves.
export { launch, resume } from './launch.ts';
export { apply, gc, push, remove } from './operations.ts';
