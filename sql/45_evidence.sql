-- Each step reads by key from one group of tables, which keeps it quick on one server and on many.

CREATE FUNCTION postage_private.request_evidence(payload bytea, source smallint) RETURNS jsonb
    LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (
        SELECT jsonb_agg(jsonb_build_object(
                   'payload_sha256', encode(payload, 'hex'), 'received_at', received_at, 'arrivals', arrivals,
                   'last_received_at', last_received_at, 'verification', postage_private.verification(key_id),
                   'key_id', key_id, 'erased', body IS NULL) ORDER BY received_at)
        FROM postage_private.requests
        WHERE payload_sha256 = payload AND source_id = source);
END $$;

-- An event's request, and the other requests that brought it again.
CREATE FUNCTION postage_private.arrival_evidence(event bytea, payload bytea, source smallint) RETURNS jsonb
    LANGUAGE plpgsql STABLE AS $$
DECLARE
    source_name text := (SELECT name FROM postage_private.sources WHERE id = source);
    again record;
    repeats jsonb[] := '{}';
BEGIN
    FOR again IN
        SELECT * FROM postage_private.repeats WHERE fingerprint = event AND source_id = source ORDER BY received_at
    LOOP
        repeats := repeats || jsonb_build_object(
            'received_at', again.received_at, 'payload_sha256', encode(again.payload_sha256, 'hex'), 'decision', 'duplicate',
            'reason', 'an event with this fingerprint was already recorded, so nothing was done',
            'requests', postage_private.request_evidence(again.payload_sha256, source));
    END LOOP;
    RETURN jsonb_build_object(
        'source', source_name,
        'fingerprint', encode(event, 'hex'),
        'payload_sha256', encode(payload, 'hex'),
        'requests', postage_private.request_evidence(payload, source),
        'repeats', repeats);
END $$;

CREATE FUNCTION postage_private.message_evidence(wanted text) RETURNS jsonb
    LANGUAGE plpgsql STABLE AS $$
DECLARE
    m postage_private.messages;
    e record;
    events jsonb[] := '{}';
    ledger jsonb;
BEGIN
    SELECT * INTO m FROM postage_private.messages WHERE reference = wanted;
    FOR e IN
        SELECT *, int8send(fingerprint_head) || fingerprint_tail AS fingerprint FROM postage_private.events
        WHERE wallet_id = m.wallet_id AND reserved_at = m.reserved_at
        ORDER BY recorded_at
    LOOP
        events := events || (jsonb_build_object(
            'kind', postage_private.word('kind', e.kind), 'provider_type', e.provider_type, 'occurred_at', e.occurred_at,
            'received_at', e.received_at, 'recorded_at', e.recorded_at, 'position', e.position,
            'decision', postage_private.word('decision', e.verdict), 'reason', postage_private.word('verdict', e.verdict),
            'status', postage_private.word('status', e.status))
            || postage_private.arrival_evidence(e.fingerprint, e.payload_sha256, e.source_id));
    END LOOP;
    FOR e IN
        SELECT * FROM postage_private.unmatched_events WHERE reference = wanted AND state <> 'attached' ORDER BY id
    LOOP
        events := events || (jsonb_build_object(
            'kind', postage_private.word('kind', e.kind), 'provider_type', e.provider_type, 'occurred_at', e.occurred_at,
            'received_at', e.received_at, 'recorded_at', e.recorded_at, 'position', e.position,
            'decision', CASE e.state WHEN 'kept' THEN postage_private.word('kind', e.kind) ELSE e.state END,
            'reason', postage_private.word('unmatched', e.reason), 'status', NULL)
            || postage_private.arrival_evidence(e.fingerprint, e.payload_sha256, e.source_id));
    END LOOP;
    IF m.reference IS NULL THEN
        RETURN jsonb_build_object('reference', wanted, 'status', NULL, 'events', events, 'ledger', '[]'::jsonb);
    END IF;
    SELECT coalesce(jsonb_agg(jsonb_build_object(
               'step', postage_private.word('step', t.step), 'amount', postage_private.money(t.amount),
               'posted_at', t.posted_at, 'cause', postage_private.word('cause', t.cause),
               'fingerprint', encode(int8send(c.fingerprint_head) || c.fingerprint_tail, 'hex'),
               'reason', t.reason, 'posted_by', t.posted_by) ORDER BY t.step = postage_private.code('step', 'refund'), t.posted_at), '[]')
    INTO ledger
    FROM postage_private.transfers t
    LEFT JOIN postage_private.events c USING (wallet_id, reserved_at, fingerprint_head)
    WHERE t.wallet_id = m.wallet_id AND t.reserved_at = m.reserved_at;
    IF postage_private.has_hold(m.funding) THEN
        ledger := jsonb_build_object('step', 'hold', 'amount', postage_private.money(m.amount), 'posted_at', m.reserved_at,
                                     'cause', 'call', 'fingerprint', NULL, 'reason', NULL, 'posted_by', NULL) || ledger;
    END IF;
    RETURN (SELECT to_jsonb(v) FROM postage.messages v WHERE v.reference = wanted)
        || jsonb_build_object('recipient', m.recipient, 'events', events, 'ledger', ledger);
END $$;

CREATE FUNCTION postage_private.send_evidence(s postage_private.sends) RETURNS jsonb
    LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN postage_private.message_evidence(s.reference) || jsonb_build_object(
        'number', s.number, 'requested_at', s.requested_at, 'requested_by', s.requested_by, 'reason', s.reason,
        'recipient', s.recipient,
        'content', jsonb_build_object('template', s.template, 'template_version', s.template_version, 'data', s.data,
                                      'subject', s.subject, 'text_body', s.text_body, 'html_body', s.html_body,
                                      'erased', s.recipient IS NULL),
        'attempts', (
            SELECT coalesce(jsonb_agg(to_jsonb(v) - '{payment,reference,message_number}'::text[]
                                      || jsonb_build_object('sent_from', a.sent_from, 'detail', o.detail) ORDER BY a.number), '[]')
            FROM postage.receipt_attempts v
            JOIN postage_private.attempts a ON (a.reference, a.number) = (v.reference, v.attempt)
            LEFT JOIN postage_private.attempt_outcomes o ON (o.reference, o.number) = (a.reference, a.number)
            WHERE v.reference = s.reference));
END $$;

CREATE FUNCTION postage.evidence(reference text DEFAULT NULL, payment text DEFAULT NULL) RETURNS jsonb
    LANGUAGE plpgsql STABLE SECURITY DEFINER SET jit = off SET enable_seqscan = off AS $$
DECLARE
    wanted text COLLATE "C" := payment;
    receipt jsonb;
    message jsonb;
BEGIN
    IF (reference IS NULL) = (payment IS NULL) THEN
        RAISE EXCEPTION 'give either a reference or a payment' USING ERRCODE = 'PS003';
    END IF;
    IF reference IS NOT NULL THEN
        wanted := (SELECT s.payment FROM postage_private.sends s WHERE s.reference = evidence.reference);
    END IF;
    IF wanted IS NULL THEN
        message := postage_private.message_evidence(reference);
        IF message ->> 'status' IS NULL AND message -> 'events' = '[]' THEN
            RAISE EXCEPTION 'no message or event has that reference' USING ERRCODE = 'PS004', HINT = 'See postage.messages.';
        END IF;
        RETURN jsonb_build_object('receipt', NULL, 'steps', '[]'::jsonb, 'duplicate_risks', '[]'::jsonb,
                                  'messages', jsonb_build_array(message));
    END IF;
    SELECT to_jsonb(r) INTO receipt FROM postage.receipts r WHERE r.payment = wanted;
    IF NOT FOUND THEN
        RAISE EXCEPTION 'that payment is not recorded' USING ERRCODE = 'PS004', HINT = 'See postage.receipts.';
    END IF;
    RETURN jsonb_build_object(
        'receipt', receipt,
        'steps', (SELECT coalesce(jsonb_agg(to_jsonb(t) - 'payment' ORDER BY t.taken_at, t.step <> 'doubted'), '[]')
                  FROM postage_private.receipt_steps t WHERE t.payment = wanted),
        'duplicate_risks', (SELECT coalesce(jsonb_agg(to_jsonb(d) - 'payment' ORDER BY d.since), '[]')
                            FROM postage.duplicate_risks d WHERE d.payment = wanted),
        'messages', (SELECT coalesce(jsonb_agg(postage_private.send_evidence(s) ORDER BY s.number), '[]')
                     FROM postage_private.sends s WHERE s.payment = wanted));
END $$;
COMMENT ON FUNCTION postage.evidence IS
    'The whole chain for a message or a payment as one document: who asked, what was sent, each attempt, each event with its arrivals and decision, and the money that moved.';
GRANT EXECUTE ON FUNCTION postage.evidence TO postage_auditor;
