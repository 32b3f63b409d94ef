import { appendFileSync } from 'node:fs';
import { join } from 'node:path';
import type { Page } from 'playwright-core';
import { sampleRemote } from '../test/support/git.ts';
import { sh } from '../test/support/programs.ts';
import type { Testbed } from './testbed.ts';

const REPO = 'https://git.example.com/acme/shop';

/** Saves the README's picture: the timeline of a launch whose check fails once. Scripts stand in for the work. */
export async function takePicture(page: Page, { root, slipway }: Testbed, path: string): Promise<void> {
  const remote = sampleRemote(join(root, 'shop.git'));
  appendFileSync(join(root, '.gitconfig'), `\n[url "${remote.path}"]\ninsteadOf = ${REPO}\n`);
  const launch = await slipway.start({
    id: 'fix-flaky-login-test',
    repo: REPO,
    setup: 'sleep 3',
    agent: sh('sleep 5; printf x >>login.ts'),
    check: { script: 'sleep 2; grep xx login.ts', attempts: 3 },
    publish: { branch: true },
  });
  const { ui = '', failure } = await launch.result();
  if (failure) throw new Error(failure.message);
  await page.setViewportSize({ width: 1500, height: 1400 });
  await page.goto(ui);
  await page.getByRole('button', { name: 'Descending' }).click();
  await page.getByText('Publish the work').waitFor();
  await page.getByRole('button', { name: 'Ascending' }).waitFor();
  await page.mouse.move(0, 0);
  const top = (await page.getByRole('heading', { name: 'Timeline' }).boundingBox())?.y ?? 0;
  await page.screenshot({ path, animations: 'disabled', clip: { x: 230, y: top + 40, width: 1245, height: 535 } });
}
