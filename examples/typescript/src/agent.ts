// Publishes one turn straight to NATS: npm start -- [NATS URL] [SESSION]
import { randomBytes } from "node:crypto";
import { readFile } from "node:fs/promises";
import { jetstream } from "@nats-io/jetstream";
import { connect } from "@nats-io/transport-node";
import { type Event, frame, Status, subject } from "./wire.js";

const [servers = "nats://127.0.0.1:4222", session = "typescript-1"] = process.argv.slice(2);
const nats = await connect({ servers });
const log = jetstream(nats);

const trace = randomBytes(16);
const pending: Event[] = [];

// The time is stamped once, so a frame that is sent twice counts once.
function record(event: Omit<Event, "time" | "trace">): void {
  const micros = Math.round((performance.timeOrigin + performance.now()) * 1e3);
  pending.push({ ...event, trace, time: BigInt(micros) * 1000n });
}

// It returns once the log has the events.
async function flush(): Promise<void> {
  await log.publish(subject(session), frame(session, { agent: "reader", service: "example" }, pending.splice(0)));
}

record({ kind: "on_start" });
record({ kind: "iteration_started", iteration: 1 });

const span = randomBytes(8);
record({ kind: "llm_started", span, iteration: 1, model: "small-1", attributes: { temperature: 0.2 } });
await flush(); // Before a long wait, so that a crash would show what was running.
record({ kind: "llm_finished", span, usage: { input: 1200, output: 340 } });

const [callId, path] = ["call-1", "missing.conf"];
record({ kind: "pre_tool", callId, iteration: 1, name: "read_file", inputs: { path } });
try {
  record({ kind: "post_tool", callId, outputs: await readFile(path, "utf8") });
} catch (error) {
  record({ kind: "post_tool", callId, status: Status.Error, error: String(error) });
}

record({ kind: "iteration_completed", iteration: 1 });
record({ kind: "on_stop" });
await flush();
await nats.close();
console.log(`traces show ${trace.toString("hex")}`);
