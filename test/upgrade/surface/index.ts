import { readdirSync, readFileSync } from 'node:fs';
import { join, posix } from 'node:path';
import { cliOf } from '../releases.ts';
import { readCommands } from './commands.ts';
import { readTypes } from './types.ts';

type RuntimeSurface = Record<'exports' | 'methods' | 'defaults' | 'failureCodes' | 'workflows', string[]>;

export type Surface = Awaited<ReturnType<typeof readSurface>>;

/**
 * Describes what a build offers its users, as lines of text by kind. A later build is compatible if it has every line.
 * `node` runs Node with an environment in which the SDK can connect.
 */
export async function readSurface(build: string, node: (args: string[]) => Promise<{ stdout: string }>) {
  const manifest = readJson(join(build, 'package.json')) as Record<'exports' | 'bin', Record<string, string>>;
  const entries = Object.entries(manifest.exports).map(([key, file]) => [posix.join('slipway', key), file] as const);
  const modules = new Map(entries.filter(([, file]) => file.endsWith('.js')));

  const [runtime, commands] = await Promise.all([
    node([join(import.meta.dirname, 'runtime.js'), build, ...modules.keys()]),
    readCommands(async (...command) => (await node([cliOf(build), ...command, '--help'])).stdout),
  ]);
  return {
    ...(JSON.parse(runtime.stdout) as RuntimeSurface),
    entryPoints: [...entries.map(([specifier]) => specifier), ...Object.keys(manifest.bin).map((it) => `bin ${it}`)],
    types: readTypes(build, modules),
    commands,
    schemas: readSchemas(join(build, manifest.exports['./schemas/*']?.replace('*', '') ?? 'dist/schemas')),
    messages: readWorkflowMessages(join(build, 'dist/workflows')),
  };
}

interface JsonSchema {
  type?: string;
  enum?: unknown[];
  required?: string[];
  properties?: Record<string, JsonSchema>;
  items?: JsonSchema;
}

/** The fields of the published JSON Schemas, with their types and allowed values. */
function readSchemas(folder: string): string[] {
  return readdirSync(folder).flatMap((file) => {
    // A caller breaks if an optional field of the request becomes required, or a required one of the result optional.
    const mustStay = file === 'request.json' ? 'optional' : 'required';
    const describe = (path: string, { type, required = [], properties = {}, ...schema }: JsonSchema): string[] => [
      `${path}: ${type}`,
      ...(schema.enum ?? []).map((value) => `${path} may be ${JSON.stringify(value)}`),
      ...(schema.items ? describe(`${path}[]`, schema.items) : []),
      ...Object.entries(properties).flatMap(([name, field]) => [
        ...describe(`${path}.${name}`, field),
        ...(required.includes(name) === (mustStay === 'required') ? [`${path}.${name} is ${mustStay}`] : []),
      ]),
    ];
    return describe(file.replace(/\.json$/, ''), readJson(join(folder, file)));
  });
}

/** The names of the workflows' queries, signals and updates. */
function readWorkflowMessages(folder: string): string[] {
  return readdirSync(folder, { recursive: true, encoding: 'utf8' })
    .filter((file) => file.endsWith('.js'))
    .flatMap((file) => [...readFileSync(join(folder, file), 'utf8').matchAll(/define(Query|Signal|Update)\('(.+?)'/g)])
    .map(([, kind, name]) => `${kind} ${name}`);
}

function readJson(path: string) {
  return JSON.parse(readFileSync(path, 'utf8'));
}
