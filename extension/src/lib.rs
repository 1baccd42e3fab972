//! Provider webhooks as evidence and as money, inside Postgres.
