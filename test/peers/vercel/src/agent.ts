// An agent on the Vercel AI SDK, with no code of Spanloom's. OTEL_EXPORTER_OTLP_ENDPOINT says where its spans go.
import { createOpenAICompatible } from "@ai-sdk/openai-compatible";
import { OTLPTraceExporter } from "@opentelemetry/exporter-trace-otlp-proto";
import { resourceFromAttributes } from "@opentelemetry/resources";
import { BatchSpanProcessor, NodeTracerProvider } from "@opentelemetry/sdk-trace-node";
import { generateText, stepCountIs, streamText, tool } from "ai";
import { z } from "zod";

const provider = new NodeTracerProvider({
  resource: resourceFromAttributes({ "service.name": "shop" }),
  spanProcessors: [new BatchSpanProcessor(new OTLPTraceExporter())],
});
provider.register();

const model = createOpenAICompatible({ name: "scripted", baseURL: process.argv[2], includeUsage: true })("small-1");

const lookup = tool({
  description: "Look up an order",
  inputSchema: z.object({ order: z.number() }),
  execute: ({ order }): string => {
    if (order !== 7) throw new Error(`no order ${order}`);
    return "shipped";
  },
});

const agent = {
  model,
  tools: { lookup },
  stopWhen: stepCountIs(3),
  experimental_telemetry: { isEnabled: true, functionId: "support", metadata: { sessionId: "chat-1", userId: "user-1" } },
};

console.log((await generateText({ ...agent, prompt: "Where is order 7?" })).text);
// The streamed call's span ends only once its stream has been read to the end.
for await (const text of streamText({ ...agent, prompt: "Where is order 8?" }).textStream) console.log(text);
await provider.shutdown();
