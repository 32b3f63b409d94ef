#!/usr/bin/env node
// The entry point. Most commands run from one of the two bundles that scripts/build.js makes of start.ts, because
// loading hundreds of separate modules takes longer than a launch does.
import { createRequire } from 'node:module';
import type * as Start from './start.ts';
import { UNBUNDLED_COMMANDS } from './unbundled-commands.ts';

const argv = process.argv.slice(2);
const [name = 'help'] = argv;
const printsHelpOrVersion = name === 'help' || name.startsWith('-') || argv.includes('--help');
const { start } =
  printsHelpOrVersion || UNBUNDLED_COMMANDS.includes(name)
    ? await import('./start.ts')
    : (createRequire(import.meta.url)(name === 'worker' ? '#worker' : '#commands') as typeof Start);
await start(argv);
