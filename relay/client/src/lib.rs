//! Configuration, secrets, connections and typed SQL calls for the pg_postage binaries.
