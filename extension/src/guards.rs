//! Triggers that stop mistakes at a prompt, even a superuser's. They never write.
#![allow(unsafe_code)] // in what `pg_trigger` expands to

use pgrx::prelude::*;
use postage_core::address::AddressHash;
use postage_core::ids::WalletId;
use postage_core::moment::Moment;
use postage_core::money::Amount;
use postage_core::rules::{ChargeOn, ChargeState, Seen, State};

use crate::error::{self, Code, Error};
use crate::export::export;
use crate::installation::{self, Phase};
use crate::pg::drops;
use crate::pg::session::{self, raise};
use crate::pg::statement::is_own_write;
use crate::pg::trigger::old_and_new;

type Fired<'a> = Result<Option<PgHeapTuple<'a, AllocatedByPostgres>>, !>;

/// Lets through the extension's own statements, bar those named in its argument, and a restore.
#[pg_trigger(sql = false)]
fn guard_table<'a>(trigger: &'a PgTrigger<'a>) -> Fired<'a> {
    let operation = trigger.op().expect("a trigger has an operation").to_string();
    let table = || trigger.table_name().expect("a trigger has a table");
    // A shard's name ends in its number. Its triggers run in another backend and may query nothing.
    let is_shard = || table().ends_with(|c: char| c.is_ascii_digit());
    let allowed = if is_own_write() || is_shard() && session::is_on(c"pg_postage.writing") {
        let never = trigger.extra_args().expect("its argument is ASCII");
        !never.iter().any(|operations| operations.contains(&operation))
    } else {
        !is_shard() && trigger.event().fired_by_insert() && installation::phase() != Phase::Live
    };
    if !allowed {
        let table = table();
        raise(&Error::guard(format!("{operation} on postage_private.{table} is not allowed")));
    }
    Ok(None)
}

/// The leading columns of `messages`.
type Terms = (WalletId, Moment, Moment, Amount, AddressHash, Seen, ChargeOn, ChargeState);

/// Keeps a message's terms as they were reserved, and its state on the rules.
#[pg_trigger(sql = false)]
fn guard_message<'a>(trigger: &'a PgTrigger<'a>) -> Fired<'a> {
    let [(old_terms, old), (new_terms, new)] = old_and_new::<Terms>(trigger).map(
        |(wallet, reserved_at, expires_at, amount, recipient, seen, charge_on, charge)| {
            (
                (wallet, reserved_at, expires_at, amount, recipient),
                State { seen, charge_on, charge },
            )
        },
    );
    if old_terms != new_terms {
        raise(&Error::guard("a message's wallet, times, amount and recipient never change"));
    }
    if !old.may_become(new) {
        let [from, to] =
            [old, new].map(|state| format!("{} and {}", state.seen.status(), state.charge));
        raise(&Error::guard(format!("no rule takes a message from {from} to {to}")));
    }
    Ok(None)
}

export! {
    watch_drops();
}

/// For the event trigger `pg_postage_guard_drop`, which knows whether there is evidence to lose but
/// not what its command will drop.
fn watch_drops() -> error::Result<()> {
    drops::before_extension_drop(|name| {
        if name == c"pg_postage" && session::is_on(c"pg_postage.refuse_drop") {
            raise(&Error::new(Code::Guard, "dropping pg_postage would destroy its ledger and evidence")
                .hint("To upgrade, run ALTER EXTENSION pg_postage UPDATE. To destroy them, take a dump and SET pg_postage.allow_drop = on."));
        }
    });
    Ok(())
}
