#!/usr/bin/env node
import { loadBundle, UNBUNDLED } from './bundle.ts';

const argv = process.argv.slice(2);
const [name = 'help'] = argv;
const isBundled = ![...UNBUNDLED, 'help'].includes(name) && !name.startsWith('-') && !argv.includes('--help');
const { start } = isBundled ? loadBundle().exports : await import('./start.ts');
await start(argv);
