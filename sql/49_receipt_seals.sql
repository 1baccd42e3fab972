-- Receipts' evidence as seals take it in: hashes stand for what can be erased.

CREATE VIEW postage_private.sealed_payments AS
SELECT recorded_at AS stamp,
       postage_private.field(payment) || postage_private.field(settled_at) || postage_private.field(amount)
           || postage_private.field(currency) || postage_private.field(wallet) || postage_private.field(origin)
           || postage_private.field(initiated_by) || postage_private.field(recorded_by) AS entry
FROM postage_private.payments;

CREATE VIEW postage_private.sealed_sends AS
SELECT requested_at AS stamp,
       postage_private.field(reference) || postage_private.field(payment) || postage_private.field(number::bigint)
           || postage_private.field(recipient_hash) || postage_private.field(idempotency_key)
           || postage_private.field(reason) || postage_private.field(requested_by) || postage_private.field(template)
           || request_sha256 AS entry
FROM postage_private.sends;

CREATE VIEW postage_private.sealed_attempts AS
SELECT claimed_at AS stamp,
       postage_private.field(reference) || postage_private.field(number::bigint) || postage_private.field(lease_until)
           || postage_private.field(source_id::bigint) || postage_private.field(is_replay::integer::bigint)
           || postage_private.field(claimed_by) || postage_private.field(sent_from) || content_sha256 AS entry
FROM postage_private.attempts;

CREATE VIEW postage_private.sealed_attempt_outcomes AS
SELECT finished_at AS stamp,
       postage_private.field(reference) || postage_private.field(number::bigint) || postage_private.field(outcome)
           || postage_private.field(provider_message_id) AS entry
FROM postage_private.attempt_outcomes;

CREATE VIEW postage_private.sealed_receipt_steps AS
SELECT taken_at AS stamp,
       postage_private.field(payment) || postage_private.field(reference) || postage_private.field(step)
           || postage_private.field(reason) || postage_private.field(taken_by) AS entry
FROM postage_private.receipt_steps;
