-- One narrow row a turn: it makes ids unique across partitions, is what writers
-- lock, and says which partition has the rest. Times are in nanoseconds.
CREATE TABLE spanloom_ids (
    trace_id text COLLATE "C" PRIMARY KEY,
    class    smallint NOT NULL,
    logged   bigint   NOT NULL
) WITH (autovacuum_vacuum_scale_factor = 0.02);
CREATE INDEX ON spanloom_ids (class, logged);

-- The store reads back only summary and spans. The columns after them are copies for the view.
CREATE TABLE spanloom_turns (
    trace_id text COLLATE "C" NOT NULL,
    class    smallint NOT NULL,
    logged   bigint   NOT NULL,
    at       bigint   NOT NULL,
    terms    bigint[] NOT NULL,
    summary  bytea    NOT NULL,
    spans    bytea,

    "time" timestamptz NOT NULL, start_time timestamptz, end_time timestamptz,
    session text, name text, agent text, user_id text, service text, environment text, instance text,
    status text, is_error boolean, error text, risk text, flags text[],
    span_count bigint, error_count bigint, iterations bigint,
    input_tokens bigint, output_tokens bigint, cache_read_tokens bigint, cache_write_tokens bigint, reasoning_tokens bigint,
    models text, tools text, kept boolean, reason text, weight float8, revision bigint
) PARTITION BY RANGE (class, logged);
ALTER TABLE spanloom_turns ALTER spans SET STORAGE EXTERNAL, ALTER terms SET STORAGE EXTERNAL; -- Neither would shrink.
CREATE INDEX ON spanloom_turns (trace_id);
CREATE INDEX ON spanloom_turns (at, trace_id);
CREATE INDEX ON spanloom_turns USING gin (terms) WITH (gin_pending_list_limit = 512); -- In kB. Every search reads all that is pending.
CREATE INDEX ON spanloom_turns USING hash (session);
CREATE INDEX ON spanloom_turns USING brin ("time") WITH (autosummarize = on);

-- Only the view reads this.
CREATE TABLE spanloom_spans (
    trace_id text COLLATE "C" NOT NULL,
    class    smallint NOT NULL,
    logged   bigint   NOT NULL,

    start_time timestamptz, end_time timestamptz, span_id text, parent_span_id text, type text, name text,
    status text, error text, error_type text, risk text, flags text[],
    agent text, service text, invoker text, iteration bigint, call_id text,
    model text, provider text, component text, feature text, counted boolean, first_token_ms float8,
    input_tokens bigint, output_tokens bigint, cache_read_tokens bigint, cache_write_tokens bigint, reasoning_tokens bigint,
    inputs text, outputs text, attributes text
) PARTITION BY RANGE (class, logged);
CREATE INDEX ON spanloom_spans (trace_id);
CREATE INDEX ON spanloom_spans USING brin (start_time) WITH (autosummarize = on);

CREATE TABLE spanloom_erased (session bytea PRIMARY KEY);

-- jsonb refuses some JSON, such as \ud800 and 1e999999. Payloads are stored as
-- text so that a write never fails on one, and such a payload shows as a string.
CREATE FUNCTION spanloom_json(payload text) RETURNS jsonb IMMUTABLE STRICT LANGUAGE plpgsql AS $$
BEGIN
    RETURN payload::jsonb;
EXCEPTION WHEN data_exception OR program_limit_exceeded THEN
    RETURN to_jsonb(payload);
END $$;

CREATE VIEW turns AS
SELECT trace_id, "time", start_time, end_time, (extract(epoch FROM end_time - start_time) * 1000)::float8 AS duration_ms,
       session, name, agent, user_id, service, environment, instance,
       status, is_error, error, risk, flags, span_count, error_count, iterations,
       input_tokens, output_tokens, cache_read_tokens, cache_write_tokens, reasoning_tokens,
       spanloom_json(models) AS models, spanloom_json(tools) AS tools,
       kept, reason, weight, class = 2 AS held, revision
FROM spanloom_turns;
COMMENT ON VIEW turns IS 'Every turn, sampled out or not.';

CREATE VIEW spans AS
SELECT trace_id, span_id, parent_span_id, type, name,
       start_time, end_time, (extract(epoch FROM end_time - start_time) * 1000)::float8 AS duration_ms,
       status, error, error_type, risk, flags, agent, service, invoker, iteration, call_id,
       model, provider, component, feature, counted, first_token_ms,
       input_tokens, output_tokens, cache_read_tokens, cache_write_tokens, reasoning_tokens,
       spanloom_json(inputs) AS inputs, spanloom_json(outputs) AS outputs, spanloom_json(attributes) AS attributes
FROM spanloom_spans;
COMMENT ON VIEW spans IS 'The spans of kept turns. Sum tokens only WHERE counted.';
