package dialect

import "github.com/spanloom/spanloom/pkg/events"

// An agent's span is a subagent until the tree shows that it is the outermost.
const agentRun = events.Subagent

var table = []dialect{
	{ // Resources, general conventions, and our own keys.
		keys: keys{
			session:     {"session.id"},
			user:        {"user.id", "enduser.id"},
			service:     {"service.name"},
			environment: {"deployment.environment.name", "deployment.environment"},
			instance:    {"service.instance.id", "k8s.pod.name", "host.name"},
			risk:        {events.AttrRisk},
			errorType:   {"error.type"},
		},
	},
	{ // LangSmith's exporter. It comes first because its GenAI operation calls a retriever an embedding, and a template a chat.
		typeKeys: []typeKey{{"langsmith.span.kind", types{
			"llm": events.LLM, "embedding": events.Embedding, "retriever": events.Retrieval, "tool": events.Tool,
			"prompt": events.Custom, "parser": events.Custom,
		}}},
		keys: keys{
			session: {"langsmith.metadata.thread_id", "langsmith.metadata.session_id", "langsmith.metadata.conversation_id"},
			user:    {"langsmith.metadata.user_id"},
		},
	},
	{ // The GenAI conventions, new and old. Vercel AI SDK 7 needs no more.
		typeKeys: []typeKey{{"gen_ai.operation.name", types{
			"chat": events.LLM, "generate_content": events.LLM, "text_completion": events.LLM,
			"embeddings": events.Embedding, "retrieval": events.Retrieval, "execute_tool": events.Tool,
			"invoke_agent": agentRun, "invoke_workflow": agentRun, "create_agent": events.Custom, "plan": events.Custom, "chain": events.Custom,
			"invoke_swarm": agentRun, "invoke_graph": agentRun, // Teams of Strands agents.
			"agent_step": events.Iteration, "compaction": events.Compaction,
			"run_guardrail": events.Guardrail, "apply_guardrail": events.Guardrail,
		}}},
		keys: keys{
			session:           {"gen_ai.conversation.id", "gen_ai.session.id"},
			agent:             {"gen_ai.agent.name", "gen_ai.workflow.name"},
			model:             {"gen_ai.request.model", "gen_ai.response.model"},
			provider:          {"gen_ai.provider.name", "gen_ai.system"},
			tool:              {"gen_ai.tool.name"},
			callID:            {"gen_ai.tool.call.id"},
			dataSource:        {"gen_ai.data_source.id"},
			firstTokenSeconds: {"gen_ai.response.time_to_first_chunk"},
			input:             {"gen_ai.tool.call.arguments", "gen_ai.input.messages", "gen_ai.retrieval.query.text", "gen_ai.prompt"},
			output:            {"gen_ai.tool.call.result", "gen_ai.output.messages", "gen_ai.retrieval.documents", "gen_ai.completion"},
			inputTokens:       {"gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens"},
			outputTokens:      {"gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens"},
			cacheReadTokens: {
				"gen_ai.usage.cache_read.input_tokens", "gen_ai.usage.cache_read_input_tokens",
				"gen_ai.usage.details.cache_read_tokens", "gen_ai.usage.details.cache_read_input_tokens",
				"gen_ai.usage.input_tokens.cached", "gen_ai.usage.cached_tokens",
			},
			cacheWriteTokens: {
				"gen_ai.usage.cache_write.input_tokens", "gen_ai.usage.cache_creation.input_tokens",
				"gen_ai.usage.cache_write_input_tokens", "gen_ai.usage.cache_creation_input_tokens",
				"gen_ai.usage.details.cache_write_tokens", "gen_ai.usage.details.cache_creation_input_tokens",
			},
			reasoningTokens: {"gen_ai.usage.reasoning.output_tokens", "gen_ai.usage.reasoning_tokens", "gen_ai.usage.details.reasoning_tokens"},
			totalTokens:     {"gen_ai.usage.total_tokens"},
		},
		content: []string{"gen_ai.system_instructions", "gen_ai.tool.definitions", "gen_ai.memory.query.text", "gen_ai.memory.records"},
		contentEvents: []string{
			"gen_ai.system.message", "gen_ai.user.message", "gen_ai.assistant.message", "gen_ai.tool.message", "gen_ai.choice",
			"gen_ai.content.prompt", "gen_ai.content.completion", "gen_ai.content.completion.chunk", DetailsEvent,
		},
		usage: []string{"gen_ai.usage"},
	},
	{ // OpenInference.
		scopes: []string{"openinference", "@arizeai/openinference"},
		typeKeys: []typeKey{{"openinference.span.kind", types{
			"llm": events.LLM, "embedding": events.Embedding, "retriever": events.Retrieval, "tool": events.Tool,
			"agent": agentRun, "guardrail": events.Guardrail, "*": events.Custom,
		}}},
		names: types{"turn": events.Iteration, "Step": events.Iteration},
		keys: keys{
			agent:            {"agent.name"},
			model:            {"llm.model_name", "embedding.model_name"},
			provider:         {"llm.provider", "llm.system"},
			tool:             {"tool.name"},
			callID:           {"tool.id", "tool_call.id"},
			input:            {"input.value"},
			output:           {"output.value"},
			inputTokens:      {"llm.token_count.prompt"},
			outputTokens:     {"llm.token_count.completion"},
			cacheReadTokens:  {"llm.token_count.prompt_details.cache_read"},
			cacheWriteTokens: {"llm.token_count.prompt_details.cache_write"},
			reasoningTokens:  {"llm.token_count.completion_details.reasoning"},
			totalTokens:      {"llm.token_count.total"},
		},
		content: []string{
			"llm.input_messages", "llm.output_messages", "llm.prompts", "llm.choices", "llm.prompt_template.template",
			"llm.prompt_template.variables", "llm.function_call", "llm.tools", "llm.invocation_parameters",
			"tool.parameters", "tool_call.function.arguments", "retrieval.documents", "embedding.embeddings",
			"reranker.query", "reranker.input_documents", "reranker.output_documents",
			"crew_inputs", "crew_agents", "crew_tasks", "formatted_description", "formatted_expected_output",
		},
		usage: []string{"llm.token_count", "llm.cost"},
	},
	{ // OpenLLMetry.
		typeKeys: []typeKey{
			{"traceloop.span.kind", types{"workflow": agentRun, "agent": agentRun, "tool": events.Tool, "task": events.Custom}},
			{"llm.request.type", types{"chat": events.LLM, "completion": events.LLM, "embedding": events.Embedding, "rerank": events.Custom}},
		},
		keys: keys{
			session: {
				"traceloop.association.properties.session_id", "traceloop.association.properties.thread_id",
				"traceloop.association.properties.conversation_id", "traceloop.association.properties.chat_id",
			},
			user:            {"traceloop.association.properties.user_id"},
			entity:          {"traceloop.entity.name"},
			input:           {"traceloop.entity.input"},
			output:          {"traceloop.entity.output"},
			reasoningTokens: {"llm.usage.reasoning_tokens"},
			totalTokens:     {"llm.usage.total_tokens"},
		},
		content:       []string{"llm.request.functions", "traceloop.prompt.template", "traceloop.prompt.template_variables"},
		contentEvents: []string{"db.query.result", "db.search.result", "db.query.embeddings", "db.search.embeddings"},
		usage:         []string{"llm.usage"},
	},
	{ // Vercel AI SDK, up to 6.
		typeKeys: []typeKey{{"ai.operationId", types{
			"ai.generateText": agentRun, "ai.generateText.doGenerate": events.LLM,
			"ai.streamText": agentRun, "ai.streamText.doStream": events.LLM,
			"ai.generateObject": agentRun, "ai.generateObject.doGenerate": events.LLM,
			"ai.streamObject": agentRun, "ai.streamObject.doStream": events.LLM,
			"ai.embed.doEmbed": events.Embedding, "ai.embedMany.doEmbed": events.Embedding,
			"ai.toolCall": events.Tool, "*": events.Custom,
		}}},
		keys: keys{
			session:          {"ai.telemetry.metadata.sessionId", "ai.telemetry.metadata.session_id"},
			user:             {"ai.telemetry.metadata.userId", "ai.telemetry.metadata.user_id"},
			agent:            {"ai.telemetry.functionId"},
			model:            {"ai.model.id"},
			provider:         {"ai.model.provider"},
			tool:             {"ai.toolCall.name"},
			callID:           {"ai.toolCall.id"},
			firstTokenMillis: {"ai.response.msToFirstChunk", "ai.stream.msToFirstChunk"},
			input:            {"ai.toolCall.args", "ai.toolCall.input", "ai.prompt.messages", "ai.prompt", "ai.value"},
			output:           {"ai.toolCall.result", "ai.toolCall.output", "ai.response.text", "ai.response.object", "ai.response.toolCalls"},
			inputTokens:      {"ai.usage.inputTokens", "ai.usage.promptTokens", "ai.usage.tokens"},
			outputTokens:     {"ai.usage.outputTokens", "ai.usage.completionTokens"},
			cacheReadTokens:  {"ai.usage.inputTokenDetails.cacheReadTokens", "ai.usage.cachedInputTokens"},
			cacheWriteTokens: {"ai.usage.inputTokenDetails.cacheWriteTokens"},
			reasoningTokens:  {"ai.usage.outputTokenDetails.reasoningTokens", "ai.usage.reasoningTokens"},
			totalTokens:      {"ai.usage.totalTokens"},
		},
		content: []string{
			"ai.values", "ai.embedding", "ai.embeddings", "ai.documents", "ai.schema", "ai.result",
			"ai.response.reasoning", "ai.response.providerMetadata",
		},
		usage: []string{"ai.usage"},
	},
	{ // Pydantic AI and Logfire.
		scopes:  []string{"pydantic-ai", "logfire"},
		names:   types{"agent run": agentRun},
		bare:    keys{agent: {"agent_name"}, model: {"model_name"}, input: {"tool_arguments"}, output: {"tool_response", "final_result"}},
		content: []string{"pydantic_ai.all_messages", "all_messages_events", "events", "model_request_parameters", "request_data", "response_data"},
	},
	{ // Google ADK.
		scopes: []string{"gcp.vertex.agent"},
		names:  types{"call_llm": events.LLM},
		keys: keys{
			session:         {"gcp.vertex.agent.session_id"},
			reasoningTokens: {"gen_ai.usage.experimental.reasoning_tokens"},
			input:           {"gcp.vertex.agent.tool_call_args", "gcp.vertex.agent.llm_request"},
			output:          {"gcp.vertex.agent.tool_response", "gcp.vertex.agent.llm_response"},
		},
		content: []string{"gcp.vertex.agent.data"},
		empty:   "{}",
	},
	{ // Strands.
		scopes:        []string{"strands"},
		typeKeys:      []typeKey{{"event_loop.cycle_id", types{"*": events.Iteration}}},
		keys:          keys{outcome: {"gen_ai.tool.status"}, firstTokenMillis: {"gen_ai.server.time_to_first_token"}},
		content:       []string{"system_prompt", "tool.result"},
		runningTotals: true,
	},
	{ // Claude Code.
		scopes: []string{"com.anthropic.claude_code"},
		spans:  []string{"claude_code."},
		names: types{
			"claude_code.interaction": agentRun, "claude_code.llm_request": events.LLM, "claude_code.tool": events.Tool,
			"claude_code.tool.execution": events.Custom, "claude_code.tool.blocked_on_user": events.Custom,
		},
		bare: keys{
			model: {"model"}, tool: {"tool_name"}, callID: {"tool_use_id"}, outcome: {"success"}, errorText: {"error"},
			firstTokenMillis: {"ttft_ms"},
			input:            {"tool_input", "full_command", "user_prompt"},
			output:           {"response.model_output"},
			uncachedTokens:   {"input_tokens"}, outputTokens: {"output_tokens"},
			cacheReadTokens: {"cache_read_tokens"}, cacheWriteTokens: {"cache_creation_tokens"},
		},
		content:       []string{"new_context", "system_prompt_preview", "user_system_prompt", "tool_parameters"},
		contentEvents: []string{"tool.output"},
	},
	{ // Langfuse's SDKs.
		typeKeys: []typeKey{{"langfuse.observation.type", types{
			"generation": events.LLM, "embedding": events.Embedding, "retriever": events.Retrieval,
			"tool": events.Tool, "agent": agentRun, "guardrail": events.Guardrail,
		}}},
		keys: keys{
			session: {"langfuse.session.id"}, user: {"langfuse.user.id"}, model: {"langfuse.observation.model.name"},
			input: {"langfuse.observation.input", "langfuse.trace.input"}, output: {"langfuse.observation.output", "langfuse.trace.output"},
			usageBuckets: {"langfuse.observation.usage_details"},
		},
	},
	{ // Spans made by hand.
		keys: keys{model: {"llm.model"}, inputTokens: {"llm.prompt_tokens"}, outputTokens: {"llm.completion_tokens"}},
		content: []string{
			"llm.prompt", "llm.completion", "llm.input", "llm.output", "llm.response",
			"tool.arguments", "tool.args", "tool.input", "tool.output",
		},
	},
}

// eventPayloads says where the older GenAI events hold a span's input and output.
var eventPayloads = map[string]struct {
	key   string
	field field
}{
	"gen_ai.user.message": {"content", input},
	"gen_ai.tool.message": {"content", input},
	"gen_ai.choice":       {"message", output},
}
