import { join } from 'node:path';
import * as z from 'zod';
import { LIMITS } from '../../contract/request.ts';
import type { Machine } from '../../system/machine.ts';

const FILE = '.mcp.json';
const fileSchema = z.object({ mcpServers: z.record(z.string(), z.unknown()) });

/** The servers in a checkout's `.mcp.json`, spelled as they are in the names of their tools. */
export async function listMcpServers(machine: Machine, workspace: string): Promise<string[]> {
  const [size = 0] = await machine.sizesOf(workspace, [FILE]);
  if (size === 0 || size > LIMITS.fileBytes) return [];
  try {
    const text = (await machine.read(join(workspace, FILE))) ?? '';
    const { mcpServers } = fileSchema.parse(JSON.parse(text.trimStart()));
    return Object.keys(mcpServers)
      .slice(0, LIMITS.entries)
      .map((name) => name.replace(/[^\w-]/g, '_'));
  } catch {
    // The agent cannot start any server from such a file either.
    return [];
  }
}
