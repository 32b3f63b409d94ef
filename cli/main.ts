#!/usr/bin/env node
import { loadBundle } from './bundle.ts';

/** These load the worker's code, or none of Temporal's. */
const UNBUNDLED = /^(?:worker|doctor|replay|up|down|help|-.*|)$/;

const argv = process.argv.slice(2);
const isBundled = !UNBUNDLED.test(argv[0] ?? '') && !argv.includes('--help');
const { start } = isBundled ? loadBundle().exports : await import('./start.ts');
await start(argv);
