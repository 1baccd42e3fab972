//! Receipts: one intent per payment, sent through an outbox.
//!
//! Locks are taken in this order: outbox, payment, message, wallet. A sender waits for a wallet
//! only briefly, because an application may hold it for as long as it likes.

pub mod claim;
pub mod decisions;
pub mod finish;
mod funding;
pub mod intent;
mod outbox;
pub mod pauses;
pub mod sends;
pub mod templates;
