//! Verifies provider webhooks and forwards them to pg_postage.
