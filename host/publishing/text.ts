// An agent's text may have been shaped by a pull request or an issue, and is posted with the worker's rights. So nothing in
// it may act: an invisible space breaks each construct that a forge or a bot would obey. That happens in code too,
// because bots read the raw text.
import { mask } from '../../contract/mask.ts';
import { shorten } from '../../contract/text.ts';
import { containsAny, formsOf } from '../delivery/secret-forms.ts';
import { toBytes } from '../git/paths.ts';

const BREAK = '\u200B';

/** The words with which GitHub, GitLab or Gitea close or reopen an issue. With `u`, ſ counts as s, as it does in Gitea. */
const KEYWORD =
  /(?<![a-z])(?=(?:clos|fix|resolv|implement|reopen)(?:e[sd]?|s|ing)?(?![\w/.-]))(clo|fi|resol|implemen|reope)/giu;
/** What can name an issue, also in an external tracker. Without one, those words do nothing. */
const REFERENCE = /[#!]\d|\w-\d|\[(?:issue|work_item):|\/(?:issues|work_items|pulls?)\//;

const WITHHELD = '(This text was withheld, because it holds a secret.)';

/** Masks secrets in an agent's text, disarms it, and shortens it to `max` characters. */
export function toSafeText(text: string, secrets: string[], max: number): string {
  const forms = formsOf(secrets);
  const masked = mask(text.replace(/\r\n?/g, '\n').replace(/[^\P{Cc}\n\t]|[\u202a-\u202e\u2066-\u2069]/gu, ''), [
    ...secrets,
    ...forms,
  ]);
  // White space inside a secret hides it from the masking.
  return containsAny(forms, toBytes(masked)) ? WITHHELD : shorten(disarm(masked).trim(), max);
}

function disarm(text: string): string {
  const rules = [
    // Mentions.
    /(@)(?=\S)/g,
    // Slash commands and GitLab's quick actions.
    /^([^\S\n]*\/)(?=\w)/gm,
    // Character references, which could spell any of the others.
    /(&)(?=#|commat;|num;|sol;)/gi,
    // An HTML comment could hide text, or pass for one of Slipway's markers.
    /(<)(?=!--)/g,
    // One click would commit a suggestion, with these invisible spaces in it.
    /((?:```|~~~)[^\S\n]*s)(?=uggestion)/g,
    ...(REFERENCE.test(text) ? [KEYWORD] : []),
  ];
  return rules.reduce((current, rule) => current.replace(rule, `$1${BREAK}`), text);
}
