import { readFile } from 'node:fs/promises';
import { invalidConfig, parseConfig, type Config } from '../contract/config.ts';
import { readDocument } from '../contract/document.ts';
import { ifPresent } from '../system/files.ts';
import type { Home } from '../system/home.ts';

export async function loadConfig({ config: path }: Home): Promise<Config> {
  const bytes = await ifPresent(readFile(path));
  return parseConfig(bytes && readDocument(bytes, (problem) => invalidConfig(path, problem)), path);
}
