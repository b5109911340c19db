-- Runs with the caller's rights, and can do nothing that Citus's master_run_on_worker would not let
-- the caller do. `calls` is a query on `rel` that gives (logical table, host, port, first argument).
CREATE FUNCTION yezzey.call_on_nodes(function_name text, arguments text, calls text, rel regclass)
RETURNS SETOF jsonb LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    round record;
    reply record;
BEGIN
    -- All nodes work at once, each on one shard at a time.
    FOR round IN EXECUTE format($query$
        SELECT array_agg(host) AS hosts, array_agg(port) AS ports, array_agg(logical) AS tables,
               array_agg(format('SELECT coalesce(pg_catalog.json_agg(result), ''[]'') FROM %%s(%%s) AS result',
                                $2, concat_ws(', ', shard, $3))) AS commands
        FROM (SELECT *, row_number() OVER (PARTITION BY host, port ORDER BY shard) AS turn
              FROM (%s) AS calls(logical, host, port, shard)) AS turns
        GROUP BY turn ORDER BY turn$query$, calls) USING rel, function_name, arguments
    LOOP
        FOR reply IN
            SELECT * FROM master_run_on_worker(round.hosts, round.ports, round.commands, true) WITH ORDINALITY
        LOOP
            IF NOT reply.success THEN
                RAISE '%() failed on %:%: %', function_name, reply.node_name, reply.node_port, reply.result
                USING ERRCODE = 'external_routine_exception',
                      DETAIL = 'What it did on other shards and nodes is committed.',
                      HINT = 'Remove the cause and call it again.';
            END IF;
            -- A shard's OID means nothing here, so its rows name the table that it is a shard of.
            RETURN QUERY
            SELECT result || jsonb_build_object('offload_reloid', logical, 'reloid', logical, 'relation', logical)
            FROM jsonb_array_elements(reply.result::jsonb) AS result,
                 coalesce(round.tables[reply.ordinality]) AS logical;
        END LOOP;
    END LOOP;
END $$;
COMMENT ON FUNCTION yezzey.call_on_nodes IS 'internal: repeats a call on the shards or workers of a Citus cluster';
