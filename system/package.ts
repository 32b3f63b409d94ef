import { createRequire } from 'node:module';

type BuiltFileName =
  | 'agentctl'
  | 'bridge'
  | 'proxy'
  | 'forwarder'
  | 'workflows'
  | 'encrypting-workflows'
  | 'encrypting-failure-converter'
  | 'cli'
  | 'commands'
  | 'runner';

/** The path of one of this package's built files, by its name under `imports` in package.json. */
export function builtFile(name: `#${BuiltFileName}`): string {
  return createRequire(import.meta.url).resolve(name);
}

export function packageVersion(): string {
  return (createRequire(import.meta.url)('#package') as { version: string }).version;
}
