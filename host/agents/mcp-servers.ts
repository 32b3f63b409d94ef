import { join } from 'node:path';
import { json } from 'node:stream/consumers';
import * as z from 'zod';
import { LIMITS } from '../../contract/fields.ts';
import type { Machine } from '../../system/machine.ts';

const fileSchema = z.object({ mcpServers: z.record(z.string(), z.unknown()) });

/** The servers in a checkout's `.mcp.json`, spelled as they are in the names of their tools. */
export async function listMcpServers(machine: Machine, workspace: string): Promise<string[]> {
  const path = await machine.realPath(join(workspace, '.mcp.json'));
  if (path === undefined || (await machine.kindOf(path)) !== 'file') return [];
  try {
    const { bytes } = await machine.download(path, { maxBytes: LIMITS.fileBytes });
    const { mcpServers } = fileSchema.parse(await json(bytes));
    return Object.keys(mcpServers)
      .slice(0, LIMITS.entries)
      .map((name) => name.replace(/[^\w-]/g, '_'));
  } catch {
    // The agent cannot start any server from such a file either.
    return [];
  }
}
