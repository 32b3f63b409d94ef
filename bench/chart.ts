import type { Bar } from './measure.ts';

const [ROW_HEIGHT, LABEL_WIDTH, BAR_WIDTH, VALUE_WIDTH] = [24, 240, 400, 80];

/** Draws a bar chart as SVG. Each repository's bars are scaled separately. */
export function drawChart(bars: Bar[]): string {
  const escaped = (text: string) => text.replace(/[<&]/g, (character) => `&#${character.charCodeAt(0)};`);
  const parts = [];
  let y = 4;
  for (const group of new Set(bars.map((bar) => bar.group))) {
    const groupBars = bars.filter((bar) => bar.group === group);
    const longest = Math.max(...groupBars.map(({ ms }) => ms));
    parts.push(`<text x="12" y="${(y += ROW_HEIGHT + 4)}" font-weight="bold">${escaped(group)}</text>`);
    for (const { title, ms, isSlipway } of groupBars) {
      const width = Math.round((BAR_WIDTH * ms) / longest);
      parts.push(
        `<text x="${LABEL_WIDTH - 8}" y="${(y += ROW_HEIGHT)}" text-anchor="end">${title}</text>`,
        `<rect x="${LABEL_WIDTH}" y="${y - 13}" width="${width}" height="17" fill="${isSlipway ? '#1f6feb' : '#afb8c1'}"/>`,
        `<text x="${LABEL_WIDTH + width + 6}" y="${y}">${Math.round(ms).toLocaleString('en')} ms</text>`,
      );
    }
  }
  const size = `width="${LABEL_WIDTH + BAR_WIDTH + VALUE_WIDTH}" height="${y + 16}"`;
  const top = `<svg xmlns="http://www.w3.org/2000/svg" ${size} font-family="sans-serif" font-size="13" fill="#1f2328">`;
  return [top, `<rect ${size} fill="white"/>`, ...parts, '</svg>', ''].join('\n');
}
