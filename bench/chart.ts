import type { Bar } from './measure.ts';

const [ROW, LABELS, BARS, VALUES] = [24, 240, 400, 80];

/** Bars as an SVG picture. Each repository has a scale of its own. */
export function drawChart(bars: Bar[]): string {
  const escaped = (text: string) => text.replace(/[<&]/g, (character) => `&#${character.charCodeAt(0)};`);
  const parts = [];
  let y = 4;
  for (const group of new Set(bars.map((bar) => bar.group))) {
    const own = bars.filter((bar) => bar.group === group);
    const longest = Math.max(...own.map(({ ms }) => ms));
    parts.push(`<text x="12" y="${(y += ROW + 4)}" font-weight="bold">${escaped(group)}</text>`);
    for (const { title, ms, isOurs } of own) {
      const width = Math.round((BARS * ms) / longest);
      parts.push(
        `<text x="${LABELS - 8}" y="${(y += ROW)}" text-anchor="end">${title}</text>`,
        `<rect x="${LABELS}" y="${y - 13}" width="${width}" height="17" fill="${isOurs ? '#1f6feb' : '#afb8c1'}"/>`,
        `<text x="${LABELS + width + 6}" y="${y}">${Math.round(ms).toLocaleString('en')} ms</text>`,
      );
    }
  }
  const size = `width="${LABELS + BARS + VALUES}" height="${y + 16}"`;
  const top = `<svg xmlns="http://www.w3.org/2000/svg" ${size} font-family="sans-serif" font-size="13" fill="#1f2328">`;
  return [top, `<rect ${size} fill="white"/>`, ...parts, '</svg>', ''].join('\n');
}
