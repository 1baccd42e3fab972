//! The backend's clock, identity, errors and transactions.

use std::cell::Cell;
use std::ffi::{CStr, CString};
use std::panic::AssertUnwindSafe;

use pgrx::pg_sys::panic::CaughtError;
use pgrx::pg_sys::{self, GucAction, GucContext, GucSource, Oid, SyncCommitLevel};
use pgrx::{PgSqlErrorCode, PgTryBuilder};
use postage_core::moment::{Moment, Span};

use crate::error::Error;

/// The time now, not that of the transaction's start.
pub fn clock() -> Moment {
    Moment(unsafe { pg_sys::GetCurrentTimestamp() })
}

/// A reading of the clock that no other backend gets, unless the clock is set back.
pub fn unique_clock() -> Moment {
    // Wallets take their turns under odd numbers.
    in_turn(0, || {
        let now = clock();
        while clock() == now {}
        now
    })
}

/// Tells this transaction from the backend's others.
pub fn transaction_start() -> Moment {
    Moment(unsafe { pg_sys::GetCurrentTransactionStartTimestamp() })
}

pub fn is_read_committed() -> bool {
    unsafe { pg_sys::XactIsoLevel <= pg_sys::XACT_READ_COMMITTED as i32 }
}

/// Who logged in, the role that they took on, and whom they say they act for.
pub fn actor(on_behalf_of: Option<&str>) -> String {
    let name =
        |role| unsafe { CStr::from_ptr(pg_sys::GetUserNameFromId(role, false)) }.to_string_lossy();
    let (login, role) =
        unsafe { (name(pg_sys::GetSessionUserId()), name(pg_sys::GetOuterUserId())) };
    let user = if login == role { login.into_owned() } else { format!("{login} as {role}") };
    match on_behalf_of {
        Some(person) => format!("{person} ({user})"),
        None => user,
    }
}

/// Unguessable bytes. They are drawn in bulk, because each draw has a high fixed cost.
pub fn random<const N: usize>() -> [u8; N] {
    thread_local! {
        static POOL: std::cell::RefCell<Vec<u8>> = const { std::cell::RefCell::new(Vec::new()) };
    }
    POOL.with_borrow_mut(|pool| {
        if pool.len() < N {
            let mut fresh = vec![0; 4096];
            let drawn = unsafe { pg_sys::pg_strong_random(fresh.as_mut_ptr().cast(), fresh.len()) };
            assert!(drawn, "the system gave no random bytes");
            *pool = fresh;
        }
        std::array::from_fn(|_| pool.pop().expect("the pool was just filled"))
    })
}

/// Makes this transaction's commit wait for the disk. A stricter setting stays as it is.
pub fn require_durable_commit() {
    if unsafe { pg_sys::synchronous_commit } == SyncCommitLevel::SYNCHRONOUS_COMMIT_OFF as i32 {
        set(c"synchronous_commit", c"on", GucAction::GUC_ACTION_LOCAL);
    }
}

/// Runs `work` where no name can lead to an object of the caller's.
///
/// An error leaves the setting changed on purpose: aborting the (sub)transaction restores it.
pub(super) fn with_safe_search_path<T>(work: impl FnOnce() -> T) -> T {
    const SAFE: &CStr = c"pg_catalog, pg_temp";
    if unsafe { CStr::from_ptr(pg_sys::namespace_search_path) } == SAFE {
        return work();
    }
    let level = unsafe { pg_sys::NewGUCNestLevel() };
    set(c"search_path", SAFE, GucAction::GUC_ACTION_SAVE);
    let result = work();
    unsafe { pg_sys::AtEOXact_GUC(true, level) };
    result
}

fn set(setting: &CStr, value: &CStr, action: GucAction::Type) {
    let (setting, value) = (setting.as_ptr(), value.as_ptr());
    let (context, source) = (GucContext::PGC_USERSET, GucSource::PGC_S_SESSION);
    unsafe { pg_sys::set_config_option(setting, value, context, source, action, true, 0, false) };
}

/// Whether this transaction's commit will wait for the disk and the standby.
pub fn has_written() -> bool {
    unsafe {
        pg_sys::XactLastRecEnd != 0
            && pg_sys::GetTopTransactionIdIfAny() != pg_sys::InvalidTransactionId
    }
}

pub use pgrx::check_for_interrupts;

thread_local! {
    /// The table whose invalidation stands for a change to the installation, once it is known.
    static WATCHED: Cell<Oid> = const { Cell::new(Oid::INVALID) };
    static GENERATION: Cell<u64> = const { Cell::new(0) };
}

/// A number that changes when settings do, and when the extension is dropped or distributed.
pub fn generation() -> u64 {
    unsafe extern "C-unwind" fn changed(_: pg_sys::Datum, table: Oid) {
        if table == Oid::INVALID || table == WATCHED.get() {
            GENERATION.set(GENERATION.get() + 1);
        }
    }
    if GENERATION.get() == 0 {
        unsafe { pg_sys::CacheRegisterRelcacheCallback(Some(changed), pg_sys::Datum::null()) };
        GENERATION.set(1);
    }
    GENERATION.get()
}

pub fn watch(table: Oid) {
    WATCHED.set(table);
}

/// Holds the watched table until the transaction ends, and takes in what others have committed.
pub fn hold_watched() {
    if WATCHED.get() != Oid::INVALID {
        unsafe {
            pg_sys::LockRelationOid(WATCHED.get(), pg_sys::AccessShareLock as i32);
            pg_sys::AcceptInvalidationMessages();
        }
    }
}

/// Starts a new [`generation`] here at once, and for all others on commit.
pub fn settings_changed() {
    unsafe {
        pg_sys::CacheInvalidateRelcacheByRelid(WATCHED.get());
        pg_sys::CommandCounterIncrement();
    }
}

/// Runs `work` after those who gave this number earlier have run theirs.
pub fn in_turn<T>(number: i64, work: impl FnOnce() -> T) -> T {
    let (class, object, part) = (WATCHED.get(), Oid::from((number >> 32) as u32), number as u16);
    let exclusive = pg_sys::ExclusiveLock as i32;
    unsafe { pg_sys::LockDatabaseObject(class, object, part, exclusive) };
    let result = work();
    unsafe { pg_sys::UnlockDatabaseObject(class, object, part, exclusive) };
    result
}

pub fn subtransaction() -> u32 {
    unsafe { pg_sys::GetCurrentSubTransactionId() }
}

/// Raises an error under its own SQLSTATE, which pgrx's closed list of codes cannot.
pub fn raise(error: &Error) -> ! {
    let text = |text: &str| CString::new(text).expect("errors hold no NUL");
    let (message, hint) = (text(&error.message), error.hint.as_deref().map(text));
    let mut data = pg_sys::ErrorData {
        elevel: pg_sys::PGERROR as i32,
        sqlerrcode: error
            .code
            .sqlstate()
            .bytes()
            .rev()
            .fold(0, |code, c| code << 6 | i32::from(c - b'0')),
        message: message.as_ptr().cast_mut(),
        hint: hint.as_ref().map_or(std::ptr::null_mut(), |hint| hint.as_ptr().cast_mut()),
        ..Default::default()
    };
    unsafe { pg_sys::ThrowErrorData(&mut data) };
    unreachable!("an error does not return")
}

/// Runs `work`, and raises `instead` should it break a unique key.
pub fn on_duplicate_key<T>(work: impl FnOnce() -> T, instead: Error) -> T {
    PgTryBuilder::new(AssertUnwindSafe(work))
        .catch_when(PgSqlErrorCode::ERRCODE_UNIQUE_VIOLATION, move |_| {
            unsafe { pg_sys::FlushErrorState() };
            raise(&instead)
        })
        .execute()
}

/// Runs `work` in a subtransaction. If it fails, it is undone and its error's message returned.
///
/// Errors that say nothing about the work itself (a cancel, a deadlock, a lost connection, a full
/// disk) are raised as usual.
pub fn attempt<T>(work: impl FnOnce() -> T) -> Result<T, String> {
    undo_on_error(false, work)
}

pub fn lock_timeout() -> Span {
    Span::millis(unsafe { pg_sys::LockTimeout }.into())
}

/// As [`attempt`], but it also fails when it has waited this long for one lock.
pub fn attempt_within<T>(patience: Span, work: impl FnOnce() -> T) -> Result<T, String> {
    struct Restore(i32);
    impl Drop for Restore {
        fn drop(&mut self) {
            unsafe { pg_sys::LockTimeout = self.0 };
        }
    }
    let millis = (patience.0 / Span::millis(1).0) as i32;
    let _restore = Restore(unsafe { (&raw mut pg_sys::LockTimeout).replace(millis) });
    undo_on_error(true, work)
}

fn undo_on_error<T>(catches_lock_timeout: bool, work: impl FnOnce() -> T) -> Result<T, String> {
    let (memory, owner) = unsafe { (pg_sys::CurrentMemoryContext, pg_sys::CurrentResourceOwner) };
    let leave = move |end: unsafe fn()| unsafe {
        end();
        pg_sys::CurrentMemoryContext = memory;
        pg_sys::CurrentResourceOwner = owner;
    };
    unsafe {
        pg_sys::BeginInternalSubTransaction(std::ptr::null());
        pg_sys::CurrentMemoryContext = memory;
    }
    PgTryBuilder::new(AssertUnwindSafe(|| {
        let done = work();
        leave(pg_sys::ReleaseCurrentSubTransaction);
        Ok(done)
    }))
    .catch_others(move |caught| {
        let (CaughtError::PostgresError(report)
        | CaughtError::ErrorReport(report)
        | CaughtError::RustPanic { ereport: report, .. }) = &caught;
        unsafe { pg_sys::CurrentMemoryContext = memory };
        let class = [0, 6].map(|shift| (report.sql_error_code() as i32 >> shift & 63) as u8 + b'0');
        let is_lock_timeout = report.sql_error_code() == PgSqlErrorCode::ERRCODE_LOCK_NOT_AVAILABLE;
        let passing = matches!(caught, CaughtError::PostgresError(_))
            && !(is_lock_timeout && catches_lock_timeout)
            && matches!(&class, b"08" | b"25" | b"40" | b"53" | b"55" | b"57" | b"58");
        let original = passing.then(|| unsafe { pg_sys::CopyErrorData() });
        unsafe { pg_sys::FlushErrorState() };
        leave(pg_sys::RollbackAndReleaseCurrentSubTransaction);
        if let Some(original) = original {
            unsafe { pg_sys::ReThrowError(original) };
        }
        Err(report.message().to_owned())
    })
    .execute()
}

/// Whether a setting that may never have been defined is `on`.
pub fn is_on(setting: &CStr) -> bool {
    let value = unsafe { pg_sys::GetConfigOption(setting.as_ptr(), true, false) };
    !value.is_null() && unsafe { CStr::from_ptr(value) } == c"on"
}
