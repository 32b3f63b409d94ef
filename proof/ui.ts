import { randomBytes } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { chromium, type Page } from 'playwright-core';
import type { Figure } from '../bench/measure.ts';
import { connect, type Result } from '../dist/client/index.js';
import { findPrograms } from '../system/find-program.ts';
import { sampleRemote, writeFiles } from '../test/support/git.ts';
import { sh } from '../test/support/programs.ts';
import { takePicture } from './picture.ts';
import type { Testbed, ExperimentOptions } from './testbed.ts';

/** A valid branch name that would become an image and bold text if the UI rendered it as HTML or Markdown. */
const MARKUP = '<img/src=x>__bold__`';
const STEPS = ['Check the request', 'Clone', 'Fetch', 'Verify that HEAD'];
const NO_BACKGROUND_TRAFFIC = [
  '--disable-background-networking',
  '--disable-component-update',
  '--disable-sync',
  '--disable-quic',
];

/** Checks what the Temporal UI shows for a launch that passed, one that failed, and an encrypted one. */
export async function ui(testbed: Testbed, { screenshot }: ExperimentOptions): Promise<Figure[]> {
  const { root, slipway, addHost } = testbed;
  const remote = sampleRemote(join(root, 'origin.git'));
  remote.git('branch', MARKUP, remote.pr);
  const repo = 'https://git.example.com/acme/app';
  writeFiles(root, { '.gitconfig': `[url "${remote.path}"]\ninsteadOf = ${repo}\n` });
  await addHost('host');
  const run = async (request: object) => (await slipway.start({ repo, agent: sh('sleep 0.5'), ...request })).result();
  const passed = await run({ id: 'review-7', pr: 7, setup: 'sleep 0.3' });
  const failed = await run({ id: 'fix-tests', branch: MARKUP, setup: 'exit 1' });

  const encrypted = await runEncrypted(testbed, repo);

  const [executablePath] = findPrograms(process.env.CHROMIUM ?? 'chromium', process.env.PATH);
  if (!executablePath) throw new Error('Install Chromium, or name it in CHROMIUM.');
  const browser = await chromium.launch({ executablePath, args: NO_BACKGROUND_TRAFFIC });
  try {
    const page = await browser.newPage({ viewport: { width: 1400, height: 1200 } });
    await page.route(
      (url) => url.hostname !== '127.0.0.1',
      (route) => route.abort(),
    );
    const checkTimeline = (name: string, { ui: url }: Result, texts: string[]) =>
      checkPage(page, name, url, [...STEPS, remote.pr, ...texts]);
    const figures = [
      await checkTimeline('A launch that passed', passed, ["Record the agent's work", 'Completed']),
      await checkTimeline('A launch that failed', failed, ['Clean up after SETUP_FAILED', 'Failed']),
      await checkPage(
        page,
        "The failed launch's summary and details",
        failed.ui?.replace(/timeline$/, 'user-metadata'),
        [MARKUP, 'SETUP_FAILED', remote.pr],
      ),
    ];
    // These are the localStorage entries that the UI's codec server dialog writes.
    const settings = { endpoint: encrypted.endpoint, overrideRemoteCodecConfiguration: true };
    for (const [name, value] of Object.entries(settings))
      await page.evaluate(`localStorage.${name} = ${JSON.stringify(JSON.stringify(value))}`);
    figures.push(await checkPage(page, 'An encrypted launch, through the codec', encrypted.ui, [...STEPS, remote.pr]));

    if (screenshot) await takePicture(page, testbed, screenshot);
    return figures;
  } finally {
    await browser.close();
  }
}

async function runEncrypted({ env, addHost }: Testbed, repo: string) {
  const token = randomBytes(16).toString('hex');
  const extraEnv = { SLIPWAY_TASK_QUEUE: 'encrypted', SLIPWAY_ENCRYPTION_KEYS: randomBytes(32).toString('base64') };
  const { home } = await addHost('encrypting', {}, { ...extraEnv, SLIPWAY_CODEC_TOKEN: token });
  const slipway = await connect({ env: { ...env, ...extraEnv } });
  const { ui: page } = await (await slipway.start({ repo, pr: 7, agent: sh('true') })).result();
  await slipway.close();
  return { ui: page, endpoint: `${JSON.parse(readFileSync(home.workerState, 'utf8')).gateway}/codec/${token}` };
}

/** Waits until the page or its frames show every text, and checks that the branch name was not rendered as markup. */
async function checkPage(page: Page, name: string, url: string | undefined, texts: string[]): Promise<Figure> {
  await page.goto(url ?? '');
  const inFrames = <T>(expression: string) =>
    Promise.all(page.frames().map((it) => it.evaluate<T>(expression).catch(() => undefined)));
  let missing = texts;
  for (
    const deadline = Date.now() + 30_000;
    missing.length > 0 && Date.now() < deadline;
    await page.waitForTimeout(200)
  ) {
    const shown = (await inFrames<string>('document.body.innerText')).join('\n');
    missing = texts.filter((text) => !shown.includes(text));
  }
  const findMarkup = `[...document.querySelectorAll('img[src=x], strong')].some((it) => it.src || it.innerText === 'bold')`;
  const problems = [
    ...missing.map((text) => `missing: ${text}`),
    ...((await inFrames(findMarkup)).includes(true) ? ['the branch name was rendered as markup'] : []),
  ];
  return {
    name: `The UI: ${name}`,
    value: problems.join(', ') || `shows all ${texts.length} texts`,
    isMet: problems.length === 0,
  };
}
