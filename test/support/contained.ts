// For tests of launches that have the launch proxy.
import { execFileSync } from 'node:child_process';
import { mkdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { findProcesses } from '../../system/end-processes.ts';
import { events, useServer } from './http.ts';
import { ROOT, type Sandbox } from './sandbox.ts';
import type { Site } from './site.ts';

export const MODEL_KEY = 'sk-the-real-model-key';
export const ORDINARY_UID = 54321;

/** A model whose every answer costs 107 tokens, the worker's variables for it, and an agent that runs `$SCRIPT`. */
export async function useCountedModel() {
  const model = await useServer();
  const usage = { input_tokens: 100, output_tokens: 7 };
  model.answer = (response) => response.end(events({ type: 'message_delta', usage }));
  return {
    model,
    env: { ANTHROPIC_API_KEY: MODEL_KEY, ANTHROPIC_BASE_URL: model.url },
    agents: { scripted: { command: ['sh', '-c', 'eval "$SCRIPT"'], keys: ['ANTHROPIC_API_KEY'] } },
  };
}

export const scripted = (SCRIPT: string) => ({ agent: { name: 'scripted', prompt: 'Go' }, env: { SCRIPT } });

/** Shell code that calls the model, and prints the status. */
export const CALL_MODEL = `curl -s -o /dev/null -w '%{http_code}\\n' "$ANTHROPIC_BASE_URL/v1/messages" -H "x-api-key: $ANTHROPIC_API_KEY" -d '{"model":"m"}'`;

/** Shell code that prints the status of a request, or 000 if there is no connection. */
export const statusOf = (url: string, flags = '') =>
  `curl -s ${flags} -o /dev/null -w '%{http_code}\\n' ${url} || true`;

/** The processes of a site whose command line has all of these words. */
export function processesOf({ env }: Pick<Sandbox, 'env'>, ...words: string[]): number[] {
  return findProcesses({ marker: `LC_SANDBOX=${env.LC_SANDBOX}` }).flatMap(({ pid }) => {
    try {
      const commandLine = readFileSync(`/proc/${pid}/cmdline`, 'utf8');
      return words.every((word) => commandLine.includes(word)) ? [pid] : [];
    } catch {
      return [];
    }
  });
}

/** Starts a site's worker as an ordinary user, who may not be able to reach this checkout by its own path. */
export async function startOrdinaryWorker(site: Site) {
  const mount = site.path('package');
  mkdirSync(mount);
  execFileSync('chown', ['-R', `${ORDINARY_UID}:${ORDINARY_UID}`, site.root]);
  const script = `mount --bind "$0" "$1"; shift; exec setpriv --reuid=${ORDINARY_UID} --regid=${ORDINARY_UID} --clear-groups "$@"`;
  const wrapper = ['unshare', '--mount', 'sh', '-ec', script, ROOT, mount];
  return site.startWorker({ wrapper, program: [join(mount, 'dist/cli/main.js'), 'worker'] });
}
