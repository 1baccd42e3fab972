//! Each provider's words, read into events.
