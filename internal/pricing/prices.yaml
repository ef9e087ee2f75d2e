# List prices in US dollars for a million tokens. The figures are those of
# pydantic/genai-prices 0.1.13 (MIT licence), published on the date below.
date: 2026-10-15
prices:
  # Anthropic
  - {model: claude-3-5-haiku, aliases: [claude-3-5-haiku-latest], input: 0.8, output: 4, cache_read: 0.08, cache_write: 1}
  - {model: claude-3-5-sonnet, input: 3, output: 15, cache_read: 0.3, cache_write: 3.75}
  - {model: claude-3-7-sonnet, aliases: [claude-3-7-sonnet-latest], input: 3, output: 15, cache_read: 0.3, cache_write: 3.75}
  - {model: claude-3-haiku, input: 0.25, output: 1.25, cache_read: 0.03, cache_write: 0.3}
  - {model: claude-3-opus, aliases: [claude-3-opus-latest], input: 15, output: 75, cache_read: 1.5, cache_write: 18.75}
  - {model: claude-fable-5, input: 10, output: 50, cache_read: 1, cache_write: 12.5}
  - {model: claude-fable-5-1, input: 10, output: 50, cache_read: 0.25, cache_write: 12.5}
  - {model: claude-haiku-4-5, input: 1, output: 5, cache_read: 0.1, cache_write: 1.25}
  - {model: claude-haiku-5-5, input: 0.1, output: 0.5, cache_read: 0.01, cache_write: 0.125,
     long: {above: 100000, input: 0.5, output: 2.5, cache_read: 0.05, cache_write: 0.625}}
  - {model: claude-opus-4-0, aliases: [claude-opus-4], input: 15, output: 75, cache_read: 1.5, cache_write: 18.75}
  - {model: claude-opus-4-1, input: 15, output: 75, cache_read: 1.5, cache_write: 18.75}
  - {model: claude-opus-4-5, input: 5, output: 25, cache_read: 0.5, cache_write: 6.25}
  - {model: claude-opus-4-6, input: 5, output: 25, cache_read: 0.5, cache_write: 6.25,
     long: {above: 200000, input: 10, output: 37.5, cache_read: 1, cache_write: 12.5}}
  - {model: claude-opus-4-6, from: 2026-03-13, input: 5, output: 25, cache_read: 0.5, cache_write: 6.25}
  - {model: claude-opus-4-7, input: 5, output: 25, cache_read: 0.5, cache_write: 6.25}
  - {model: claude-opus-4-8, input: 5, output: 25, cache_read: 0.5, cache_write: 6.25}
  - {model: claude-opus-5, aliases: [claude-opus-5-latest], input: 5, output: 25, cache_read: 0.5, cache_write: 6.25}
  - {model: claude-opus-5-5, input: 4, output: 20, cache_read: 0.2, cache_write: 5}
  - {model: claude-sonnet-4-0, aliases: [claude-sonnet-4], input: 3, output: 15, cache_read: 0.3, cache_write: 3.75}
  - {model: claude-sonnet-4-5, input: 3, output: 15, cache_read: 0.3, cache_write: 3.75,
     long: {above: 200000, input: 6, output: 22.5, cache_read: 0.6, cache_write: 7.5}}
  - {model: claude-sonnet-4-6, input: 3, output: 15, cache_read: 0.3, cache_write: 3.75,
     long: {above: 200000, input: 6, output: 22.5, cache_read: 0.6, cache_write: 7.5}}
  - {model: claude-sonnet-4-6, from: 2026-03-13, input: 3, output: 15, cache_read: 0.3, cache_write: 3.75}
  - {model: claude-sonnet-5, input: 2, output: 10, cache_read: 0.2, cache_write: 2.5}
  - {model: claude-sonnet-5-5, input: 2, output: 10, cache_read: 0.1, cache_write: 2.5}

  # OpenAI
  - {model: codex-mini, aliases: [codex-mini-latest], input: 1.5, output: 6, cache_read: 0.375}
  - {model: gpt-3.5-turbo, input: 0.5, output: 1.5}
  - {model: gpt-4, input: 30, output: 60}
  - {model: gpt-4-turbo, input: 10, output: 30}
  - {model: gpt-4.1, input: 2, output: 8, cache_read: 0.5}
  - {model: gpt-4.1-mini, input: 0.4, output: 1.6, cache_read: 0.1}
  - {model: gpt-4.1-nano, input: 0.1, output: 0.4, cache_read: 0.025}
  - {model: gpt-4o, input: 2.5, output: 10, cache_read: 1.25}
  - {model: gpt-4o-2024-05-13, input: 5, output: 15}
  - {model: gpt-4o-mini, input: 0.15, output: 0.6, cache_read: 0.075}
  - {model: gpt-5, aliases: [gpt-5-codex, gpt-5-chat-latest], input: 1.25, output: 10, cache_read: 0.125}
  - {model: gpt-5-mini, input: 0.25, output: 2, cache_read: 0.025}
  - {model: gpt-5-nano, input: 0.05, output: 0.4, cache_read: 0.005}
  - {model: gpt-5-pro, input: 15, output: 120}
  - {model: gpt-5.1, aliases: [gpt-5.1-codex, gpt-5.1-codex-max, gpt-5.1-chat-latest], input: 1.25, output: 10, cache_read: 0.125}
  - {model: gpt-5.1-codex-mini, input: 0.25, output: 2, cache_read: 0.025}
  - {model: gpt-5.2, aliases: [gpt-5.2-codex, gpt-5.2-chat-latest], input: 1.75, output: 14, cache_read: 0.175}
  - {model: gpt-5.2-pro, input: 21, output: 168}
  - {model: gpt-5.3, aliases: [gpt-5.3-chat-latest], input: 1.75, output: 14, cache_read: 0.175}
  - {model: gpt-5.3-codex, input: 1.75, output: 14, cache_read: 0.175}
  - {model: gpt-5.4, input: 2.5, output: 15, cache_read: 0.25,
     long: {above: 272000, input: 5, output: 22.5, cache_read: 0.5}}
  - {model: gpt-5.4-mini, input: 0.75, output: 4.5, cache_read: 0.075}
  - {model: gpt-5.4-nano, input: 0.2, output: 1.25, cache_read: 0.02}
  - {model: gpt-5.4-pro, input: 30, output: 180,
     long: {above: 272000, input: 60, output: 270}}
  - {model: gpt-5.5, aliases: [gpt-5.5-codex, gpt-5.5-chat-latest], input: 5, output: 30, cache_read: 0.5,
     long: {above: 272000, input: 10, output: 45, cache_read: 1}}
  - {model: gpt-5.5-pro, input: 30, output: 180,
     long: {above: 272000, input: 60, output: 270}}
  - {model: gpt-5.6-luna, input: 1, output: 6, cache_read: 0.1, cache_write: 1.25,
     long: {above: 272000, input: 2, output: 9, cache_read: 0.2, cache_write: 2.5}}
  - {model: gpt-5.6-luna, from: 2026-07-30, input: 0.2, output: 1.2, cache_read: 0.02, cache_write: 0.25,
     long: {above: 272000, input: 0.4, output: 1.8, cache_read: 0.04, cache_write: 0.5}}
  - {model: gpt-5.6-sol, input: 5, output: 30, cache_read: 0.5, cache_write: 6.25,
     long: {above: 272000, input: 10, output: 45, cache_read: 1, cache_write: 12.5}}
  - {model: gpt-5.6-sol, from: 2026-08-21, input: 4, output: 20, cache_read: 0.4, cache_write: 5,
     long: {above: 272000, input: 8, output: 30, cache_read: 0.8, cache_write: 10}}
  - {model: gpt-5.6-terra, input: 2.5, output: 15, cache_read: 0.25, cache_write: 3.125,
     long: {above: 272000, input: 5, output: 22.5, cache_read: 0.5, cache_write: 6.25}}
  - {model: gpt-5.6-terra, from: 2026-07-30, input: 2, output: 12, cache_read: 0.2, cache_write: 2.5,
     long: {above: 272000, input: 4, output: 18, cache_read: 0.4, cache_write: 5}}
  - {model: gpt-6-astra, input: 10, output: 50, cache_read: 1, cache_write: 12.5,
     long: {above: 272000, input: 20, output: 75, cache_read: 2, cache_write: 25}}
  - {model: gpt-6-luna, input: 0.1, output: 0.5, cache_read: 0.01, cache_write: 0.125,
     long: {above: 272000, input: 0.2, output: 0.75, cache_read: 0.02, cache_write: 0.25}}
  - {model: gpt-6-sol, input: 2, output: 10, cache_read: 0.2, cache_write: 2.5,
     long: {above: 272000, input: 4, output: 15, cache_read: 0.4, cache_write: 5}}
  - {model: gpt-6.1-sol, input: 2, output: 10, cache_read: 0.1, cache_write: 2.5,
     long: {above: 272000, input: 4, output: 15, cache_read: 0.2, cache_write: 5}}
  - {model: o1, input: 15, output: 60, cache_read: 7.5}
  - {model: o1-mini, input: 1.1, output: 4.4, cache_read: 0.55}
  - {model: o1-pro, input: 150, output: 600}
  - {model: o3, input: 10, output: 40, cache_read: 0.5}
  - {model: o3, from: 2025-06-10, input: 2, output: 8, cache_read: 0.5}
  - {model: o3-mini, input: 1.1, output: 4.4, cache_read: 0.55}
  - {model: o3-pro, input: 20, output: 80}
  - {model: o4-mini, input: 1.1, output: 4.4, cache_read: 0.275}
  - {model: text-embedding-3-large, input: 0.13, output: 0}
  - {model: text-embedding-3-small, input: 0.02, output: 0}
  - {model: text-embedding-ada-002, input: 0.1, output: 0}

  # Google
  - {model: gemini-2.0-flash, aliases: [gemini-2.0-flash-001], input: 0.1, output: 0.4, cache_read: 0.025}
  - {model: gemini-2.0-flash-lite, input: 0.075, output: 0.3}
  - {model: gemini-2.5-flash, aliases: [gemini-2.5-flash-latest], input: 0.3, output: 2.5, cache_read: 0.03}
  - {model: gemini-2.5-flash-lite, input: 0.1, output: 0.4, cache_read: 0.01}
  - {model: gemini-2.5-flash-preview, input: 0.15, output: 0.6}
  - {model: gemini-2.5-pro, input: 1.25, output: 10, cache_read: 0.125,
     long: {above: 200000, input: 2.5, output: 15, cache_read: 0.25}}
  - {model: gemini-3-flash-preview, input: 0.5, output: 3, cache_read: 0.05}
  - {model: gemini-3-pro-preview, input: 2, output: 12, cache_read: 0.2,
     long: {above: 200000, input: 4, output: 18, cache_read: 0.4}}
  - {model: gemini-3.1-flash-lite, input: 0.25, output: 1.5, cache_read: 0.025}
  - {model: gemini-3.1-pro-preview, input: 2, output: 12, cache_read: 0.2,
     long: {above: 200000, input: 4, output: 18, cache_read: 0.4}}
  - {model: gemini-3.5-flash, input: 1.5, output: 9, cache_read: 0.15}
  - {model: gemini-3.5-flash-lite, input: 0.3, output: 2.5, cache_read: 0.03}
  - {model: gemini-3.6-flash, input: 0.75, output: 3.75, cache_read: 0.075}
  - {model: gemini-3.6-flash, from: 2027-01-01, input: 1.5, output: 7.5, cache_read: 0.15}
  - {model: gemini-3.7-flash, input: 0.75, output: 3.75, cache_read: 0.075}
  - {model: gemini-3.7-flash, from: 2027-01-01, input: 1.5, output: 7.5, cache_read: 0.15}
  - {model: gemini-3.8-flash, input: 0.75, output: 3.75, cache_read: 0.075}
  - {model: gemini-3.8-flash, from: 2027-01-01, input: 1.5, output: 7.5, cache_read: 0.15}
  - {model: gemini-4-argon, input: 2, output: 10, cache_read: 0.1}
  - {model: gemini-4-argon, from: 2026-12-01, input: 4, output: 20, cache_read: 0.2}
  - {model: gemini-embedding-001, input: 0.15, output: 0}
  - {model: gemini-embedding-2, input: 0.2, output: 0}

  # xAI
  - {model: grok-3, aliases: [grok-3-latest], input: 3, output: 15, cache_read: 0.75}
  - {model: grok-3-mini, aliases: [grok-3-mini-latest], input: 0.3, output: 0.5, cache_read: 0.075}
  - {model: grok-4-0709, aliases: [grok-4], input: 3, output: 15, cache_read: 0.75}
  - {model: grok-4-1-fast-non-reasoning, aliases: [grok-4-1-fast-non-reasoning-latest], input: 0.2, output: 0.5, cache_read: 0.05}
  - {model: grok-4-1-fast-reasoning, aliases: [grok-4-1-fast-reasoning-latest], input: 0.2, output: 0.5, cache_read: 0.05}
  - {model: grok-4-fast-non-reasoning, aliases: [grok-4-fast-non-reasoning-latest], input: 0.2, output: 0.5, cache_read: 0.05}
  - {model: grok-4-fast-reasoning, aliases: [grok-4-fast-reasoning-latest], input: 0.2, output: 0.5, cache_read: 0.05}
  - {model: grok-4.20, input: 1.25, output: 2.5, cache_read: 0.2,
     long: {above: 199999, input: 2.5, output: 5, cache_read: 0.4}}
  - {model: grok-4.20-multi-agent, input: 2, output: 6, cache_read: 0.2}
  - {model: grok-4.3, aliases: [grok-4.3-latest], input: 1.25, output: 2.5, cache_read: 0.2,
     long: {above: 199999, input: 2.5, output: 5, cache_read: 0.4}}
  - {model: grok-4.5, aliases: [grok-4.5-latest], input: 2, output: 6, cache_read: 0.3,
     long: {above: 199999, input: 4, output: 12, cache_read: 0.6}}
  - {model: grok-4.6, aliases: [grok-4.6-latest], input: 2, output: 6, cache_read: 0.5,
     long: {above: 199999, input: 4, output: 12, cache_read: 1}}
  - {model: grok-4.7, aliases: [grok-4.7-latest], input: 2, output: 6, cache_read: 0.5,
     long: {above: 199999, input: 4, output: 12, cache_read: 1}}
  - {model: grok-code-fast-1, input: 0.2, output: 1.5, cache_read: 0.02}

  # Mistral
  - {model: codestral-2508, input: 0.3, output: 0.9, cache_read: 0.03}
  - {model: ministral-14b-2512, input: 0.2, output: 0.2, cache_read: 0.02}
  - {model: ministral-3b-2512, input: 0.1, output: 0.1, cache_read: 0.01}
  - {model: ministral-8b-2512, input: 0.15, output: 0.15, cache_read: 0.015}
  - {model: mistral-embed, input: 0.1, output: 0.1}
  - {model: mistral-large-2512, input: 0.5, output: 1.5, cache_read: 0.05}
  - {model: mistral-large-4, input: 0.68, output: 2.09, cache_read: 0.07}
  - {model: mistral-medium-3-1, input: 0.4, output: 2, cache_read: 0.04}
  - {model: mistral-medium-3-5, input: 1.5, output: 7.5, cache_read: 0.15}
  - {model: mistral-small-2603, input: 0.15, output: 0.6, cache_read: 0.015}
