CREATE FUNCTION postage.set_template(template text, subject text, text_body text, html_body text DEFAULT NULL,
                                     changed_by text DEFAULT NULL)
    RETURNS integer
    LANGUAGE c SECURITY DEFINER AS 'MODULE_PATHNAME', 'postage_set_template';
COMMENT ON FUNCTION postage.set_template IS
    'Stores a new version of a receipt template and returns its number. The name default replaces the built-in one.';

CREATE FUNCTION postage.preview_receipt(amount numeric, currency text, template text DEFAULT 'default',
                                        data jsonb DEFAULT NULL, OUT subject text, OUT text_body text, OUT html_body text)
    LANGUAGE c SECURITY DEFINER AS 'MODULE_PATHNAME', 'postage_preview_receipt';
COMMENT ON FUNCTION postage.preview_receipt IS 'What a receipt would say. Stores and sends nothing.';
GRANT EXECUTE ON FUNCTION postage.preview_receipt TO postage_app;

CREATE VIEW postage.templates AS
SELECT name AS template, version, created_at, subject, text_body, html_body FROM postage_private.templates;
COMMENT ON VIEW postage.templates IS 'One row per stored version of a receipt template. New receipts use the highest.';
GRANT SELECT ON postage.templates TO postage_auditor;
