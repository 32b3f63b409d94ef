/** Where a key is used: the variable that can override the API's address, and the address without it. */
export interface Provider {
  urlVariable: string;
  defaultUrl?: string;
}

const ANTHROPIC = { urlVariable: 'ANTHROPIC_BASE_URL', defaultUrl: 'https://api.anthropic.com' };
const OPENAI = { urlVariable: 'OPENAI_BASE_URL', defaultUrl: 'https://api.openai.com/v1' };
const GEMINI = { urlVariable: 'GOOGLE_GEMINI_BASE_URL', defaultUrl: 'https://generativelanguage.googleapis.com' };
const COPILOT = { urlVariable: 'COPILOT_PROVIDER_BASE_URL' };

/** By the variable that holds the key. */
export const PROVIDERS: Record<string, Provider | undefined> = {
  ANTHROPIC_API_KEY: ANTHROPIC,
  ANTHROPIC_AUTH_TOKEN: ANTHROPIC,
  CLAUDE_CODE_OAUTH_TOKEN: ANTHROPIC,
  CODEX_API_KEY: OPENAI,
  OPENAI_API_KEY: OPENAI,
  GEMINI_API_KEY: GEMINI,
  GOOGLE_API_KEY: GEMINI,
  COPILOT_PROVIDER_API_KEY: COPILOT,
  COPILOT_PROVIDER_BEARER_TOKEN: COPILOT,
  OPENCODE_API_KEY: { urlVariable: 'OPENCODE_BASE_URL', defaultUrl: 'https://opencode.ai/zen/v1' },
  OPENROUTER_API_KEY: { urlVariable: 'OPENROUTER_BASE_URL', defaultUrl: 'https://openrouter.ai/api/v1' },
};
