openapi: 3.1.0
info:
  title: Spanloom query API
  version: "1"
  description: >
    Questions are GET and need the read right; changes need the admin right.
    An empty parameter is an absent one, and an unknown
    one is refused. Times are RFC 3339 in UTC, and fields that end in _ns are nanoseconds.
security: [{}, {bearer: []}]
paths:
  /api/traces:
    get:
      summary: List or search turns that have ended, newest first (traces ls, traces find)
      description: A search inside spans reads about 1,000 turns a request, so a page may be short and still have a next.
      parameters:
        - &since {name: since, in: query, schema: {type: string}, description: "Turns that began at or after this: RFC 3339, 2h, 3d, yesterday or 02:14, in UTC."}
        - &until {name: until, in: query, schema: {type: string}, description: Turns that began before this.}
        - &around {name: around, in: query, schema: {type: string}, description: Turns that began within 15 minutes of this.}
        - &session {name: session, in: query, schema: {type: string}}
        - &agent {name: agent, in: query, schema: {type: string}}
        - &user {name: user, in: query, schema: {type: string}, description: As it was sent or as its pseudonym.}
        - &service {name: service, in: query, schema: {type: string}}
        - &environment {name: environment, in: query, schema: {type: string}}
        - &status {name: status, in: query, schema: {$ref: "#/components/schemas/Status"}, description: error matches every error trace.}
        - &kept {name: kept, in: query, schema: {type: boolean}}
        - &tool {name: tool, in: query, schema: {type: string}}
        - &model {name: model, in: query, schema: {type: string}}
        - &risk {name: risk, in: query, schema: {enum: [read, write, destructive]}, description: With a call of at least this risk.}
        - &min_duration {name: min_duration, in: query, schema: {type: string}, example: 30s}
        - &min_tokens {name: min_tokens, in: query, schema: {type: integer}}
        - &min_cost {name: min_cost, in: query, schema: {type: number}, description: In US dollars.}
        - {name: text, in: query, schema: {type: string}, description: "In some span's inputs, in any case."}
        - {name: attr, in: query, schema: {type: array, items: {type: string}}, description: KEY=VALUE on some span.}
        - &log {name: log, in: query, schema: {type: boolean}, description: Also read the log for spans that no store holds.}
        - &limit {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 1000, default: 50}}
        - &cursor {name: cursor, in: query, schema: {type: string}, description: The next of the page before.}
      responses:
        "200": {description: A page., content: {application/json: {schema: {$ref: "#/components/schemas/Page"}}}}
        default: &error {$ref: "#/components/responses/Error"}
  /api/traces/{id}:
    get:
      summary: One turn with its spans (traces show)
      description: Without log, the spans of a sampled-out turn are empty and a running turn is not found.
      parameters:
        - &id {name: id, in: path, required: true, schema: {type: string}, description: "Hex, a unique prefix of 4 digits or more, or the original text."}
        - *log
      responses:
        "200": {description: The turn., content: {application/json: {schema: {$ref: "#/components/schemas/Trace"}}}}
        default: *error
  /api/traces/{id}/verdict:
    get:
      summary: Which rule kept or dropped a turn (traces explain)
      parameters: [*id]
      responses:
        "200": {description: The verdict., content: {application/json: {schema: {$ref: "#/components/schemas/Explanation"}}}}
        default: *error
  /api/spans/{id}:
    get:
      summary: One span (traces show)
      description: With log and without trace, it also looks in running turns and the latest 1,000 that were sampled out.
      parameters:
        - *id
        - &trace {name: trace, in: query, schema: {type: string}, description: The trace to look in.}
        - *log
      responses:
        "200": {description: The span., content: {application/json: {schema: {$ref: "#/components/schemas/Span"}}}}
        default: *error
  /api/spans/{id}/why:
    get:
      summary: The recorded evidence of why a call was made (traces why)
      parameters: [*id, *trace, *log]
      responses:
        "200": {description: The evidence., content: {application/json: {schema: {$ref: "#/components/schemas/Why"}}}}
        default: *error
  /api/touched:
    get:
      summary: Writes and deletes, of running and sampled-out turns too (traces touched)
      description: Times select the turns that ran in them, having begun up to 7 days before. A page ends with a turn, so it may hold more calls than limit, or fewer and still have a next.
      parameters: [
        {name: target, in: query, schema: {type: string}, description: "In the call's target or inputs, in any case."},
        *since, *until, *around, *session, *agent, *user, *service, *environment, *status, *kept, *tool, *model, *risk,
        *min_duration, *min_tokens, *min_cost, *limit, *cursor]
      responses:
        "200": {description: A page., content: {application/json: {schema: {$ref: "#/components/schemas/Touched"}}}}
        default: *error
  /api/open:
    get:
      summary: What is running on all instances, oldest first (traces ps)
      parameters:
        - {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 1000, default: 1000}, description: Of turns.}
        - *cursor
      responses:
        "200": {description: A page., content: {application/json: {schema: {$ref: "#/components/schemas/Open"}}}}
        default: *error
  /api/cost:
    get:
      summary: Tokens and money by group, over every turn (traces cost)
      parameters: [
        {name: by, in: query, schema: {type: string, default: model},
         description: "With commas between: model, provider, agent, component, feature, service, environment, user, session."},
        {name: compare, in: query, schema: {type: boolean}, description: Against as long a time just before. The default time is the last 24 hours.},
        {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 1000000, default: 50}, description: Of rows. Each page reads every turn again.},
        *since, *until, *around, *session, *agent, *user, *service, *environment, *status, *kept, *tool, *model, *risk,
        *min_duration, *min_tokens, *min_cost, *cursor]
      responses:
        "200": {description: A page and the total., content: {application/json: {schema: {$ref: "#/components/schemas/Cost"}}}}
        default: *error
  /api/stats:
    get:
      summary: Rates, percentiles and series, over every turn (traces stats)
      parameters: [
        *since, *until, *around, *session, *agent, *user, *service, *environment, *status, *kept, *tool, *model, *risk,
        *min_duration, *min_tokens, *min_cost]
      responses:
        "200": {description: The figures., content: {application/json: {schema: {$ref: "#/components/schemas/Stats"}}}}
        default: *error
  /api/keep:
    post:
      summary: Rescue a trace or a session from the log, and hold it past retention (traces keep)
      description: It answers once the effect can be queried.
      requestBody:
        required: true
        content:
          application/json:
            schema: {type: object, properties: {trace: {type: string}, session: {type: string}}, minProperties: 1, maxProperties: 1}
      responses:
        "200": {description: What came of each turn., content: {application/json: {schema: {$ref: "#/components/schemas/Keeping"}}}}
        default: *error
  /api/erase:
    post:
      summary: Erase a session, or every session of a user, from every place (traces erase)
      description: It answers once nothing of them can be read, which may take minutes, and goes on if the client leaves. It can be repeated.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              properties: {session: {type: string}, user: {type: string}, dry_run: {type: boolean}}
              oneOf: [{required: [session]}, {required: [user]}]
      responses:
        "200": {description: The receipt., content: {application/json: {schema: {$ref: "#/components/schemas/Receipt"}}}}
        default: *error
  /api/status:
    get:
      summary: The state of the whole pipeline (traces status)
      description: It answers 200 even if the bus or the store is away, and lists that among the problems.
      responses:
        "200": {description: The report., content: {application/json: {schema: {$ref: "#/components/schemas/Report"}}}}
        default: *error
  /api/aside:
    get:
      summary: What the assembler and the sinks passed over, newest first (traces aside)
      parameters: [*limit, *cursor]
      responses:
        "200": {description: A page., content: {application/json: {schema: {$ref: "#/components/schemas/Aside"}}}}
        default: *error
  /api/consumers:
    get:
      summary: Stores, exporters and other consumers, with their lag (traces consumers)
      responses:
        "200": {description: All of them., content: &consumers {application/json: {schema: {$ref: "#/components/schemas/Consumers"}}}}
        default: *error
  /api/consumers/{name}:
    delete:
      summary: Remove a consumer, with its place in the stream (traces consumers rm)
      parameters:
        - {name: name, in: path, required: true, schema: {type: string}}
        - {name: force, in: query, schema: {type: boolean}, description: Even if it is attached.}
      responses:
        "200": {description: What was removed., content: *consumers}
        default: *error
  /api/openapi.yaml:
    get:
      summary: This description
      responses:
        "200": {description: OpenAPI., content: {application/yaml: {}}}
components:
  securitySchemes:
    bearer: {type: http, scheme: bearer}
  responses:
    Error:
      description: >
        400 a bad parameter; 401 or 403 a token that is missing or lacks the right; 404 an unknown id;
        409 an id that names several things, or a consumer in use; 410 the log no longer has the
        events; 501 the service has no store; 503 the store or the bus failed.
      content: {application/json: {schema: {type: object, required: [error], properties: {error: &text {type: string}}}}}
  schemas:
    Status: {enum: [ok, error, interrupted, abandoned, incomplete, running]}
    Usage:
      description: Input includes the cache's reads and writes, and output includes reasoning. An absent count is unknown.
      properties: {input: &int {type: integer}, output: *int, cache_read: *int, cache_write: *int, reasoning: *int}
    Calls:
      description: latency_ns and first_token_ns are sums.
      properties:
        {name: *text, model: *text, provider: *text, component: *text, feature: *text, calls: *int, errors: *int, interrupted: *int,
         latency_ns: *int, slowest_ns: *int, streamed: *int, first_token_ns: *int, no_usage: *int,
         usage: &usage {$ref: "#/components/schemas/Usage"}, success_rate: &share {type: [number, "null"]}}
    Summary:
      required:
        [trace_id, session, agent, user, start, end, status, span_count, error_count, iterations, usage, models, tools,
         cost_usd, kept, reason, weight, revision, flags]
      properties:
        trace_id: *text
        session: *text
        name: *text
        start: &time {type: string, format: date-time}
        end: *time
        status: &state {$ref: "#/components/schemas/Status"}
        error: *text
        flags: &texts {type: array, items: *text}
        origin: {enum: [native, hooks, otlp]}
        agent: *text
        user: *text
        service: *text
        environment: *text
        instance: *text
        span_count: *int
        error_count: *int
        iterations: *int
        risk: *text
        usage: *usage
        models: &calls {type: array, items: {$ref: "#/components/schemas/Calls"}}
        tools: *calls
        retrievals: {$ref: "#/components/schemas/Calls"}
        event_count: *int
        untagged_count: *int
        lost_count: *int
        cost_usd: &cost {type: [number, "null"], description: "Null if unknown, and a lower bound while unpriced_calls is not 0."}
        unpriced_calls: *int
        kept: &bool {type: boolean}
        reason: {type: string, description: "error, abandoned, destructive, damaged, rule:NAME, held, before-destructive, sampled or sampled-out; empty while it runs."}
        weight: &number {type: number}
        held: *bool
        revision: *int
        log_key: *text
        log_id: *text
        logged: *time
    Trace:
      allOf: [&summary {$ref: "#/components/schemas/Summary"}]
      required: [spans]
      properties:
        spans: &spans {type: array, items: &span {$ref: "#/components/schemas/Span"}}
        from_log: *bool
    Body:
      description: input_chars and output_chars give the size of a payload that was cut or not captured.
      properties:
        {error: *text, error_type: *text, inputs: {}, outputs: {}, input_chars: *int, output_chars: *int, attributes: {type: object}, otel: {type: object}}
    Annotation:
      allOf: [{$ref: "#/components/schemas/Body"}]
      properties: {kind: *text, time: *time, name: *text}
    Span:
      required: [trace_id, span_id, parent_span_id, type, name, start, end, status, error, error_type, model, usage, inputs, outputs, attributes, flags, log_id]
      allOf: [{$ref: "#/components/schemas/Body"}]
      properties:
        {trace_id: *text, span_id: *text, parent_span_id: {type: [string, "null"]}, name: *text, start: *time, end: *time, status: *state,
         type: {enum: [turn, iteration, llm, tool, subagent, compaction, retrieval, embedding, guardrail, custom]},
         model: *text, provider: *text, component: *text, feature: *text, usage: *usage, counted: *bool, first_token_ns: *int,
         annotations: &annotations {type: array, items: {$ref: "#/components/schemas/Annotation"}}, flags: *texts, log_id: *text,
         call_id: *text, iteration: *int, invoker: *text, risk: *text, raw_end: *time, remote_parent_span_id: *text,
         origin: *text, agent: *text, user: *text, service: *text, environment: *text, instance: *text, runtime: *text}
    Brief:
      properties: {trace_id: *text, span_id: *text, type: *text, name: *text, start: *time, status: *state, target: *text}
    Listing:
      required: [next]
      properties:
        next: {type: [string, "null"], description: Null after the last page.}
        unsearched_turns: {type: integer, description: Sampled-out turns that the log no longer has whole.}
        unread_open_turns: {type: integer, description: Open turns beyond what one question reads.}
    Page:
      allOf: [&listing {$ref: "#/components/schemas/Listing"}]
      properties:
        traces:
          type: array
          items:
            allOf: [*summary]
            properties: {matches: &briefs {type: array, items: &brief {$ref: "#/components/schemas/Brief"}}, match_count: *int}
        sampled_out_skipped: {type: boolean, description: Some turns were not searched for want of log.}
    Explanation:
      allOf: [*summary]
      properties: {explanation: *text, evidence: *briefs, in_log: {enum: [whole, part, gone]}}
    Why:
      properties:
        turn: *summary
        span: *span
        decision: {properties: {reason: *text, risk: *text, risk_source: *text, target: *text, context_source: *text}}
        asked_by: &link {type: [object, "null"], properties: {span: *span, basis: *text}}
        preceding_model_call: *span
        sources: {type: array, items: *link}
        context: *spans
        context_count: *int
        compactions: *spans
        approvals: *annotations
        delegation: *spans
    Touched:
      allOf: [*listing]
      properties:
        calls:
          type: array
          items:
            allOf: [*brief]
            properties:
              {risk: *text, outcome: {enum: [done, failed, may have happened]}, error: *text, session: *text, agent: *text, user: *text, via: *texts}
        unrated_calls: {additionalProperties: *int, description: "Calls that declare no risk, by tool."}
        store_behind: {type: boolean, description: The latest turns to close may be missing.}
    Open:
      allOf: [*listing]
      properties:
        spans: *spans
        total: *int
        turns:
          type: array
          items:
            allOf: [*summary]
            properties: {state: {enum: [alive, silent, asking, unknown]}, silent_ns: *int, innermost: *brief, innermost_ns: *int, open_leaves: *int}
    Window:
      properties: {since: *time, until: *time}
    Spending:
      properties: {calls: *int, usage: *usage, cost_usd: *cost, unpriced_calls: *int}
    CostRow:
      allOf: [&spending {$ref: "#/components/schemas/Spending"}]
      properties:
        key: *texts
        before: *spending
        change: {properties: {total_usd: *number, calls_usd: *number, tokens_per_call_usd: *number, cache_hits_usd: *number, prices_usd: *number}}
    Cost:
      allOf: [*listing, &window {$ref: "#/components/schemas/Window"}]
      properties:
        {before: *window, by: *texts, prices_date: *text, total: &row {$ref: "#/components/schemas/CostRow"},
         rows: {type: array, items: *row}, row_count: *int, unpriced_models: *texts}
    Figures:
      properties:
        {turns: *int, errors: *int, error_rate: *share, tokens: *int,
         latency_ns: &percentiles {properties: {count: *int, p50: *int, p95: *int, p99: *int, max: *int}}, iterations: *percentiles}
    Stats:
      allOf: [*window, &figures {$ref: "#/components/schemas/Figures"}]
      properties:
        statuses: {additionalProperties: *int}
        usage: *usage
        worst_loops: {type: array, items: {properties: {trace_id: *text, agent: *text, iterations: *int, status: *state}}}
        tools: *calls
        models: *calls
        retrievals: {$ref: "#/components/schemas/Calls"}
        events: *int
        untagged_events: *int
        lost_events: *int
        step_ns: *int
        series: {type: array, items: {allOf: [*figures], properties: {start: *time}}}
    Keeping:
      properties:
        turns:
          type: array
          items: {properties: {trace_id: *text, span_count: *int, outcome: {enum: [rescued, rescued_in_part, held, running, not_in_log]}}}
    Receipt:
      properties:
        dry_run: *bool
        sessions: *texts
        places: {type: array, items: {properties: {name: *text, count: *int, unit: *text}}}
        other_users_turns: {type: integer, description: "Stored turns that other users took in a user's sessions. They go too."}
        pending: {type: array, items: *text, description: "Where bytes linger for now, and until when."}
        unreachable: {type: array, items: *text, description: Where copies may be that the pipeline cannot erase.}
    Stream:
      description: Null if the bus does not answer. window_ns is the age of its oldest message, and idle_ns of its newest.
      type: [object, "null"]
      properties: {messages: *int, bytes: *int, limit_bytes: *int, subjects: *int, replicas: *int, window_ns: *int, last: *time, idle_ns: *int}
    Consumers:
      properties:
        consumers:
          type: array
          items:
            description: pending counts messages, and lag_ns is the age of the oldest. gap is what retention took before it was read.
            properties: {name: *text, of: {enum: [results, events]}, pending: *int, lag_ns: *int, attached: *bool, gap: {type: object}}
    Report:
      allOf: [{$ref: "#/components/schemas/Consumers"}]
      properties:
        ready: {type: boolean, description: Events are accepted and assembled.}
        problems: {type: array, items: *text, description: "The pipeline's own. With none, look at the agent."}
        log: &stream {$ref: "#/components/schemas/Stream"}
        results: *stream
        set_aside: *int
        instances:
          type: array
          items:
            description: The counts are since it started. failing has the last error of each sink that cannot write.
            properties:
              {id: *text, version: *text, started: *time, failing: {additionalProperties: *text},
               events: *int, untagged: *int, lost: *int, aside: *int, turns: *int, kept: *int, errors: *int, breaks: *int,
               partitions: {type: array, items: {properties: {partition: *int, open: *int, memory: *int, lag_ns: *int}}}}
    Aside:
      allOf: [*listing]
      properties:
        total: *int
        notes:
          type: array
          items:
            description: by is assembler or the name of a sink, and id a sequence number in the log or a trace id.
            properties: {by: *text, id: *text, log_key: *text, reason: *text, time: *time}
