// Frames and subjects, as docs/wire-format.md gives them.
import { createHash } from "node:crypto";
import { encode } from "@msgpack/msgpack";

export enum Status {
  Ok = 1,
  Interrupted,
  Error,
}

export interface Source {
  agent: string;
  user?: string;
  service?: string;
}

export interface Event {
  kind: string;
  time: bigint; // Nanoseconds since 1970.
  trace: Uint8Array; // 16 bytes.
  span?: Uint8Array; // 8 bytes.
  parent?: Uint8Array;
  iteration?: number;
  status?: Status;
  name?: string;
  callId?: string;
  usage?: { input: number; output: number };
  model?: string;
  attributes?: Record<string, string | number | boolean>;
  inputs?: unknown;
  outputs?: unknown;
  error?: string;
}

export function subject(session: string): string {
  const plain = /^[A-Za-z0-9_:-]{1,128}$/.test(session);
  return "spanloom.in." + (plain ? session : "~" + createHash("sha256").update(session).digest("hex").slice(0, 32));
}

// An undefined field is written as nil, which means absent.
export function frame(session: string, source: Source, events: Event[]): Uint8Array {
  const _ = undefined;
  const heads = events.map((e) => [
    e.kind, e.time, e.trace, e.span, e.parent, _, e.iteration, _, e.status, e.name, e.callId, _, _, _,
    e.usage && [e.usage.input, e.usage.output], e.model,
  ]);
  const bodies = events.map((e) => [
    Object.entries(e.attributes ?? {}), JSON.stringify(e.inputs), JSON.stringify(e.outputs), _, _, e.error,
  ]);
  return encode([1, session, [[source.agent, source.user, source.service]], heads, bodies], { useBigInt64: true });
}
