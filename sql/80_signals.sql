-- postage.metrics joins every view named metrics_*, and postage.alerts every view named alerts_*.
-- None of them may read more rows as messages, events or a queue grow.

-- `recent` covers this hour and the one before it, and `day` the 24 hours before those.
CREATE VIEW postage_private.counts AS
SELECT source_id, figure, label, sum(count)::bigint AS total,
       coalesce(sum(count) FILTER (WHERE hour > now() - interval '2 hours'), 0)::bigint AS recent,
       coalesce(sum(count) FILTER (WHERE hour <= now() - interval '2 hours' AND hour > now() - interval '26 hours'),
                0)::bigint AS day,
       max(last_at) AS last_at
FROM (
    SELECT hour, last_at, count, source_id, figure, label FROM postage_private.hourly_tallies
    UNION ALL
    SELECT counted_at, counted_at, count, source_id, figure, label FROM postage_private.tallies
) all_tallies
GROUP BY source_id, figure, label;

-- Beyond the first 10,000 runs the span of ids stands in for a count, and may be a little off.
CREATE VIEW postage_private.backlog_size AS
SELECT (coalesce(sum(requests), 0) + CASE count(*)
            WHEN 10000 THEN ((SELECT max(id) FROM postage_private.backlog_runs) - max(id)) * avg(requests) ELSE 0
        END)::bigint AS requests,
       coalesce(extract(epoch FROM clock_timestamp() - min(queued_at)), 0) AS oldest_seconds
FROM (SELECT id, queued_at, cardinality(variants) AS requests FROM postage_private.backlog_runs ORDER BY id LIMIT 10000) head;

-- Stops counting at 10,000.
CREATE VIEW postage_private.stuck_counts AS
SELECT source_id, reason, count(*) AS requests
FROM (SELECT source_id, reason FROM postage_private.stuck_requests ORDER BY id LIMIT 10000) head
GROUP BY source_id, reason;

CREATE VIEW postage.keys AS
SELECT s.name::text COLLATE "default" AS source, c.label AS key_id, c.total AS requests, c.last_at AS last_verified_at
FROM postage_private.counts c
JOIN postage_private.sources s ON s.id = c.source_id
WHERE c.figure = 'verified';
COMMENT ON VIEW postage.keys IS 'One row per signing key that has verified a request, and when it last did.';

CREATE VIEW postage_private.threshold_defaults (name, value, per_source, meaning) AS VALUES
    ('stalled_seconds', 120::double precision, false, 'worker_stalled: how long a request may wait in the backlog'),
    ('maintenance_seconds', 600, false, 'maintenance_stalled: how long evidence may wait for its seal'),
    ('overdue_seconds', 3600, false, 'holds_overdue: how long a hold may outlive its deadline'),
    ('backlog_requests', 10000, false, 'backlog_growing: the length from which growth alerts'),
    ('receipt_wait_seconds', 900, false, 'receipts_stalled: how long a receipt may be due and unclaimed'),
    ('review_growth', 100, true, 'review_queue_growing: how many more events may be parked than one to two hours ago'),
    ('silent_seconds', 86400, true, 'source_silent: how long a source may send nothing'),
    ('bounce_rate', 0.05, true, 'high_bounce_rate: hard bounces as a share of delivered, failed and bounced'),
    ('bounce_sample', 100, true, 'high_bounce_rate: how many such outcomes it takes to judge'),
    ('refusal_rate', 0.1, true, 'high_signature_failure_rate: refused signatures as a share of requests'),
    ('refusal_count', 5, true, 'high_signature_failure_rate: how many refusals it takes to judge'),
    ('undelivered_count', 20, true, 'accepted_never_delivered: how many accepted events it takes to judge');

-- The value in force for each source, and for the installation as source 0.
CREATE VIEW postage_private.limits AS
SELECT s.id AS source_id, d.name, coalesce(own.value, general.value, d.value) AS value, d.value AS default_value,
       d.meaning
FROM postage_private.threshold_defaults d
JOIN (SELECT 0::smallint UNION ALL SELECT id FROM postage_private.sources) s (id) ON s.id = 0 OR d.per_source
LEFT JOIN postage_private.thresholds general ON (general.name, general.source_id) = (d.name, 0)
LEFT JOIN postage_private.thresholds own ON (own.name, own.source_id) = (d.name, s.id);

CREATE VIEW postage.thresholds AS
SELECT l.name, s.name AS source, l.value, l.default_value, l.meaning
FROM postage_private.limits l
LEFT JOIN postage_private.sources s ON s.id = l.source_id;
COMMENT ON VIEW postage.thresholds IS
    'One row per alert threshold in force: for the installation (source is NULL), and for each source where it can differ.';

CREATE FUNCTION postage.set_threshold(name text, value double precision, source text DEFAULT NULL,
                                      reason text DEFAULT NULL, changed_by text DEFAULT NULL)
    RETURNS void
    LANGUAGE c SECURITY DEFINER AS 'MODULE_PATHNAME', 'postage_set_threshold';
COMMENT ON FUNCTION postage.set_threshold IS
    'Changes a threshold of postage.thresholds, for all sources or one. NULL restores the default, and ''Infinity'' silences its alert.';

-- Functions, so that the planner can be steered. JIT and parallel workers take longer to start than
-- these queries take to run. A queue that was short when last analyzed would be read whole and sorted.
CREATE FUNCTION postage_private.read_metrics() RETURNS TABLE (name text, labels text, value double precision)
    LANGUAGE plpgsql STABLE SECURITY DEFINER
    SET jit = off SET max_parallel_workers_per_gather = 0 SET enable_seqscan = off SET enable_sort = off AS $$
DECLARE
    part regclass;
BEGIN
    FOR part IN SELECT postage_private.views_named('metrics_') LOOP
        RETURN QUERY EXECUTE format('SELECT name::text, labels::text, value::double precision FROM %s', part);
    END LOOP;
END $$;

CREATE FUNCTION postage_private.read_alerts() RETURNS TABLE (name text, subject text, detail text)
    LANGUAGE plpgsql STABLE SECURITY DEFINER
    SET jit = off SET max_parallel_workers_per_gather = 0 SET enable_seqscan = off SET enable_sort = off AS $$
DECLARE
    part regclass;
BEGIN
    FOR part IN SELECT postage_private.views_named('alerts_') LOOP
        RETURN QUERY EXECUTE format('SELECT name::text, subject::text, detail::text FROM %s', part);
    END LOOP;
END $$;

CREATE VIEW postage.metrics AS SELECT * FROM postage_private.read_metrics();
COMMENT ON VIEW postage.metrics IS 'One row per figure and set of labels. A name that ends in _total only ever grows.';

CREATE VIEW postage.alerts AS SELECT * FROM postage_private.read_alerts();
COMMENT ON VIEW postage.alerts IS 'One row per firing alert and the source or wallet that it is about. The runbook has an entry for each name.';

GRANT EXECUTE ON FUNCTION postage_private.read_metrics, postage_private.read_alerts
    TO postage_admin, postage_relay, postage_reporter, postage_auditor;
GRANT SELECT ON postage.metrics, postage.alerts, postage.keys, postage.thresholds
    TO postage_relay, postage_reporter, postage_auditor;
