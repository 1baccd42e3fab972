CREATE VIEW postage_private.audit_receipts AS
SELECT 'receipt_state' AS invariant, 'payment ' || p.payment AS subject,
       'its state does not follow from its sends, attempts and steps' AS detail
FROM postage_private.payments p
LEFT JOIN (
    SELECT payment, count(*) AS sends, max(number) AS last, (array_agg(reference ORDER BY number DESC))[1] AS reference
    FROM postage_private.sends
    GROUP BY payment
) s USING (payment)
LEFT JOIN (
    SELECT payment, count(*) AS sends, min(reference) AS reference FROM postage_private.outbox
    WHERE state <> 'releasing'
    GROUP BY payment
) o USING (payment)
LEFT JOIN (
    SELECT reference FROM postage_private.attempt_outcomes WHERE outcome = 'sent'
    UNION
    SELECT reference FROM postage_private.receipt_steps WHERE step IN ('confirmed', 'resolved_as_sent')
) proof ON proof.reference = p.reference
WHERE (CASE WHEN s.payment IS NULL THEN p.origin = 'import' AND p.ending = 'sent_elsewhere'
            ELSE s.reference = p.reference AND s.sends = s.last END
       AND CASE WHEN p.ending IS NULL THEN o.sends = 1 AND o.reference = p.reference ELSE o.payment IS NULL END
       AND (p.ending IS NOT DISTINCT FROM 'sent') = (proof.reference IS NOT NULL)) IS NOT TRUE;

CREATE VIEW postage_private.audit_sends AS
SELECT 'receipt_content' AS invariant, 'message ' || s.reference AS subject,
       'its address or content is not the one that was recorded and sent' AS detail
FROM postage_private.sends s
WHERE s.recipient IS NOT NULL
  AND (NOT postage_private.is_recipient(s.recipient, s.reference, s.recipient_hash)
       OR EXISTS (SELECT FROM postage_private.attempts a
                  WHERE a.reference = s.reference
                    AND a.content_sha256 <> sha256(decode(repeat('00', 32), 'hex') || postage_private.field(s.reference)
                            || postage_private.field(s.subject) || postage_private.field(s.text_body)
                            || postage_private.field(s.html_body))));
