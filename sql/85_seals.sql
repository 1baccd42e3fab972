-- docs/audit.md gives the format of all that is hashed here.

CREATE VIEW postage_private.sealed_requests AS
SELECT received_at AS stamp,
       payload_sha256 || postage_private.field(variant) || postage_private.field(envelope_hash)
           || postage_private.field(size::bigint) || postage_private.field(source_id)
           || postage_private.field(provider) || postage_private.field(key_id) AS entry
FROM postage_private.requests;

CREATE VIEW postage_private.sealed_changes AS
SELECT changed_at AS stamp,
       postage_private.field(action) || postage_private.field(wallet) || postage_private.field(subject)
           || postage_private.field(detail::text) || postage_private.field(reason)
           || postage_private.field(changed_by) AS entry
FROM postage_private.changes;

CREATE VIEW postage_private.sealed_checkpoints AS
SELECT taken_at AS stamp,
       postage_private.field(wallet_id) || postage_private.field(lane) || postage_private.field(c.stamp) || link AS entry
FROM postage_private.checkpoints c;

CREATE VIEW postage_private.sealed_deletions AS
SELECT deleted_at AS stamp,
       postage_private.field(what) || postage_private.field(cause) || postage_private.field(deleted_by)
           || (SELECT coalesce(string_agg(postage_private.field(item), '' ORDER BY at), '')
               FROM unnest(items) WITH ORDINALITY i (item, at)) AS entry
FROM postage_private.deletions;

-- The hash of each row of each view named sealed_*.
DO $$
BEGIN
    EXECUTE (
        SELECT 'CREATE VIEW postage_private.row_hashes AS ' || string_agg(
            format('SELECT %L::text COLLATE "C" AS part, stamp, sha256(postage_private.field(stamp) || entry) AS hash FROM %s',
                   substring(part::text FROM 'sealed_(.*)'), part),
            ' UNION ALL ')
        FROM postage_private.views_named('sealed_') part);
END $$;

CREATE FUNCTION postage_private.seal_link(previous bytea, number bigint, sealed_at timestamptz, stamps timestamptz[],
                                          parts text[], counts bigint[], digests bytea[])
    RETURNS bytea
    LANGUAGE sql STABLE PARALLEL SAFE
    RETURN sha256(
        coalesce(previous, decode(repeat('00', 32), 'hex')) || postage_private.field(number)
        || postage_private.field(sealed_at) || postage_private.field(cardinality(stamps)::bigint)
        || (SELECT string_agg(postage_private.field(stamp), '' ORDER BY stamp) FROM unnest(stamps) stamp)
        || (SELECT string_agg(postage_private.field(part) || postage_private.field(count) || digest, '' ORDER BY at)
            FROM unnest(parts, counts, digests) WITH ORDINALITY p (part, count, digest, at)));

CREATE VIEW postage.seals AS
SELECT number, sealed_at, number || ':' || encode(link, 'hex') AS head, stamps[1] AS first_stamp,
       stamps[cardinality(stamps)] AS last_stamp, (SELECT sum(count) FROM unnest(counts) count)::bigint AS entries
FROM postage_private.seals;
COMMENT ON VIEW postage.seals IS 'One row per link of the hash chain over ledger and evidence.';
GRANT SELECT ON postage.seals TO postage_reporter, postage_auditor;

CREATE FUNCTION postage.seal_head() RETURNS text
    LANGUAGE sql STABLE SECURITY DEFINER RETURN (SELECT head FROM postage.seals ORDER BY number DESC LIMIT 1);
COMMENT ON FUNCTION postage.seal_head IS
    'The newest seal, as text to keep where this database''s superusers cannot write. NULL before the first.';
GRANT EXECUTE ON FUNCTION postage.seal_head TO postage_reporter, postage_auditor;

CREATE VIEW postage_private.audit_seal_chain AS
SELECT 'seal_chain' AS invariant, 'seal ' || number AS subject,
       CASE WHEN number <> before + 1 THEN format('seals %s to %s are missing', before + 1, number - 1)
            ELSE 'it, or the link of the seal before it, was changed' END AS detail
FROM (
    SELECT *, lag(link) OVER chain AS previous, lag(number, 1, 0::bigint) OVER chain AS before
    FROM postage_private.seals
    WINDOW chain AS (ORDER BY number)
) s
WHERE number <> before + 1
   OR link IS DISTINCT FROM postage_private.seal_link(previous, number, sealed_at, stamps, parts, counts, digests);

-- Rows under no stamp that is sealed or waiting are grouped as seal 0. On Citus each stamp is a subject of its own,
-- so that audit() can tell a row that was just committed from one that stays uncovered.
CREATE VIEW postage_private.audit_seals AS
SELECT CASE number WHEN 0 THEN 'unsealed_row' ELSE 'seal' END AS invariant,
       CASE number WHEN 0 THEN concat_ws(' at ', part, to_json(found.apart) #>> '{}')
                   ELSE format('%s in seal %s', part, number) END AS subject,
       format('%s from %s to %s',
              CASE
                  WHEN number = 0 THEN format('no seal covers or awaits %s row(s)', found.count)
                  WHEN found.count = sealed.count THEN 'a row was changed among those'
                  ELSE format('%s row(s) were sealed and %s are stored', coalesce(sealed.count, 0), coalesce(found.count, 0))
              END,
              to_json(coalesce(s.stamps[1], found.first)) #>> '{}',
              to_json(coalesce(s.stamps[cardinality(s.stamps)], found.last)) #>> '{}') AS detail
FROM (
    SELECT coalesce(listed.number, 0) AS number, h.part,
           CASE WHEN listed.number IS NULL AND (SELECT distributed FROM postage_private.live) THEN stamp END AS apart,
           count(*), min(stamp) AS first, max(stamp) AS last,
           sha256(string_agg(h.hash, '' ORDER BY h.hash) FILTER (WHERE listed.number IS NOT NULL)) AS digest
    FROM postage_private.row_hashes h
    LEFT JOIN (SELECT number, unnest(stamps) AS stamp FROM postage_private.seals) listed USING (stamp)
    LEFT JOIN (SELECT stamp, true AS is_waiting FROM postage_private.unsealed) u USING (stamp)
    WHERE listed.number IS NOT NULL OR u.is_waiting IS NULL
    GROUP BY 1, 2, 3
) found
FULL JOIN (
    SELECT number, unnest(parts) COLLATE "C" AS part, unnest(counts) AS count, unnest(digests) AS digest
    FROM postage_private.seals
) sealed USING (number, part)
LEFT JOIN postage_private.seals s USING (number)
WHERE (found.digest = sealed.digest AND found.count = sealed.count) IS NOT TRUE;

CREATE FUNCTION postage.audit(kept_head text) RETURNS TABLE (invariant text, subject text, detail text)
    LANGUAGE plpgsql SECURITY DEFINER AS $$
DECLARE
    kept text[] := regexp_match(lower(postage_private.require('kept_head', kept_head)),
                                E'^[[:space:]\ufeff]*([0-9]{1,18}):([0-9a-f]{64})[[:space:]]*$');
    stored bytea;
BEGIN
    IF kept IS NULL THEN
        RAISE EXCEPTION 'kept_head must be a number, a colon and 64 hex digits'
            USING ERRCODE = 'PS003', HINT = 'Pass what postage.seal_head() returned.';
    END IF;
    SELECT link INTO stored FROM postage_private.seals WHERE number = kept[1]::bigint;
    IF stored IS DISTINCT FROM decode(kept[2], 'hex') THEN
        RETURN QUERY SELECT 'kept_head', 'seal ' || kept[1],
            CASE WHEN stored IS NULL THEN 'it is gone: the chain was cut short, or this is an older copy of the database'
                 ELSE 'it is not the seal that was kept: the chain was rewritten at or before it' END;
    END IF;
    RETURN QUERY SELECT * FROM postage.audit();
END $$;
COMMENT ON FUNCTION postage.audit(text) IS
    'Like audit(), and also checks that the chain still holds a head that seal_head() gave earlier.';
GRANT EXECUTE ON FUNCTION postage.audit(text) TO postage_auditor;
