#!/usr/bin/env node
// The entry point. Commands that only need the SDK run from a bundle that scripts/build.js makes of start.ts, because
// loading Temporal's client as hundreds of separate modules takes longer than a launch does.
import { createRequire } from 'node:module';
import type * as Start from './start.ts';
import { UNBUNDLED_COMMANDS } from './unbundled-commands.ts';

const argv = process.argv.slice(2);
const [name = 'help'] = argv;
const printsHelpOrVersion = name === 'help' || name.startsWith('-') || argv.includes('--help');
const { start } =
  printsHelpOrVersion || UNBUNDLED_COMMANDS.includes(name)
    ? await import('./start.ts')
    : (createRequire(import.meta.url)('#commands') as typeof Start);
await start(argv);
