//! The named statements of `sql/statements/`, planned once per connection and run through SPI.

use std::cell::{Cell, RefCell};
use std::ffi::{CString, c_char};
use std::ptr::null_mut;

use foldhash::HashMap;
use pgrx::pg_sys::{self, Oid};
use postage_core::moment::Moment;

use super::row::{Datums, FromRow, ToRow, column_types};
use super::session::{self, raise};
use crate::error::Error;

/// `statement!(file, name)` is the text after `-- name: <name>` in `sql/statements/<file>.sql`.
macro_rules! statement {
    ($file:ident, $name:ident) => {{
        use $crate::pg::statement::Statement;
        const FILE: &str = include_str!(concat!(
            env!("CARGO_MANIFEST_DIR"),
            "/../sql/statements/",
            stringify!($file),
            ".sql"
        ));
        static STATEMENT: Statement = Statement::new(FILE, stringify!($name));
        &STATEMENT
    }};
}
pub(crate) use statement;

thread_local! {
    static WRITING: Cell<bool> = const { Cell::new(false) };
    /// On Citus, the (sub)transaction in which the shards were last told to let writes through.
    static PERMITTED: Cell<Option<(Moment, u32)>> = const { Cell::new(None) };
    /// On Citus, the last transaction that wrote a row, which may have gone to another node.
    static WROTE_IN: Cell<Option<Moment>> = const { Cell::new(None) };
    static DISTRIBUTED: Cell<bool> = const { Cell::new(false) };
}

/// Whether one of the extension's own statements is running.
pub fn is_own_write() -> bool {
    WRITING.get()
}

/// Chooses between the forms of the few statements that differ on Citus.
pub fn set_distributed(distributed: bool) {
    DISTRIBUTED.set(distributed);
}

pub fn is_distributed() -> bool {
    DISTRIBUTED.get()
}

pub fn has_written_on_shards() -> bool {
    WROTE_IN.get() == Some(session::transaction_start())
}

fn permit_writes_on_shards() {
    let here = Some((session::transaction_start(), session::subtransaction()));
    if PERMITTED.get() != here {
        statement!(citus, permit_writes).run(());
        PERMITTED.set(here);
    }
}

/// Ends a call from SQL, after which the rest of its transaction meets the guards again.
pub(super) fn end_call() {
    if !is_own_write() && PERMITTED.take().is_some_and(|(of, _)| of == session::transaction_start())
    {
        statement!(citus, forbid_writes).run(());
    }
}

#[derive(Clone, Copy)]
struct Plan {
    kept: pg_sys::SPIPlanPtr,
    by_key: bool,
    writes_on_shards: bool,
}

pub struct Statement {
    file: &'static str,
    name: &'static str,
    /// For one server, and for Citus. Never freed, so that nothing runs when the backend exits.
    plans: [Cell<Option<Plan>>; 2],
}

// A backend has one thread.
unsafe impl Sync for Statement {}

impl Statement {
    pub const fn new(file: &'static str, name: &'static str) -> Self {
        Self { file, name, plans: [const { Cell::new(None) }; 2] }
    }

    /// A statement that is put together from names in the source. It is kept like the others.
    pub(super) fn composed(sql: String) -> &'static Self {
        thread_local! {
            static KEPT: RefCell<HashMap<String, &'static Statement>> = RefCell::default();
        }
        KEPT.with_borrow_mut(|kept| {
            *kept.entry(sql).or_insert_with_key(|sql| {
                Box::leak(Box::new(Self::new(format!("-- name: write\n{sql}").leak(), "write")))
            })
        })
    }

    /// Runs it and returns the number of rows that it wrote or read.
    pub fn run<P: ToRow>(&self, parameters: P) -> u64 {
        self.execute(P::TYPES, &|| parameters.to_row(), &[], &mut |_| ())
    }

    pub fn rows<R: FromRow, P: ToRow>(&self, parameters: P) -> Vec<R> {
        let mut rows = Vec::new();
        self.execute(P::TYPES, &|| parameters.to_row(), R::TYPES, &mut |row| match unsafe {
            R::from_row(row)
        } {
            Ok(row) => rows.push(row),
            Err((at, fault)) => panic!("column {} of {} {fault}", at + 1, self.name),
        });
        rows
    }

    pub fn first<R: FromRow, P: ToRow>(&self, parameters: P) -> Option<R> {
        self.rows(parameters).into_iter().next()
    }

    /// The row of a statement that always has one.
    pub fn one<R: FromRow, P: ToRow>(&self, parameters: P) -> R {
        self.first(parameters).unwrap_or_else(|| panic!("{} returned no row", self.name))
    }

    pub(super) fn execute(
        &self,
        types: &[Oid],
        parameters: &dyn Fn() -> Datums,
        columns: &[Oid],
        each: &mut dyn FnMut(&Datums),
    ) -> u64 {
        // An error leaves SPI open on purpose: aborting the transaction closes it. Parameters are
        // built inside, so that closing it frees them.
        session::with_safe_search_path(|| unsafe {
            pg_sys::SPI_connect();
            let plan = self.plan(types);
            if plan.writes_on_shards {
                permit_writes_on_shards();
            }
            let mut given = parameters();
            let nulls: Vec<c_char> =
                given.nulls.iter().map(|null| if *null { b'n' } else { b' ' } as c_char).collect();
            let mode = Mode::enter(plan.by_key);
            // Never read-only, so that under READ COMMITTED it sees what the last lock waited for.
            let status = pg_sys::SPI_execute_plan(
                plan.kept,
                given.values.as_mut_ptr(),
                nulls.as_ptr(),
                false,
                0,
            );
            drop(mode);
            assert!(status > 0, "{} failed with SPI status {status}", self.name);
            let (count, table) = (pg_sys::SPI_processed, pg_sys::SPI_tuptable);
            if plan.writes_on_shards && count > 0 {
                WROTE_IN.set(Some(session::transaction_start()));
            }
            if !columns.is_empty() {
                if table.is_null() || *column_types((*table).tupdesc) != *columns {
                    raise(&Error::mismatch(&format!("the result of {}", self.name)));
                }
                let mut row = Datums::of_width(columns.len());
                for i in 0..count as usize {
                    let (values, nulls) = (row.values.as_mut_ptr(), row.nulls.as_mut_ptr());
                    pg_sys::heap_deform_tuple(
                        *(*table).vals.add(i),
                        (*table).tupdesc,
                        values,
                        nulls,
                    );
                    each(&row);
                }
            }
            pg_sys::SPI_finish();
            count
        })
    }

    unsafe fn plan(&self, types: &[Oid]) -> Plan {
        let distributed = is_distributed();
        let slot = &self.plans[usize::from(distributed)];
        slot.get().unwrap_or_else(|| {
            let (marks, sql) = self.text(distributed);
            // Citus needs the values of parameters to find shards.
            let by_key = !marks.contains("(scan)") && !distributed;
            let options = if by_key {
                pg_sys::CURSOR_OPT_GENERIC_PLAN
            } else {
                pg_sys::CURSOR_OPT_CUSTOM_PLAN
            };
            let writes = ["INSERT INTO", "UPDATE postage_private", "DELETE FROM"];
            let writes_on_shards = distributed && writes.iter().any(|verb| sql.contains(verb));
            let sql = CString::new(sql).expect("statements hold no NUL");
            let mut types = types.to_vec();
            let count = types.len() as i32;
            let types = if types.is_empty() { null_mut() } else { types.as_mut_ptr() };
            let kept =
                unsafe { pg_sys::SPI_prepare_cursor(sql.as_ptr(), count, types, options as i32) };
            assert_eq!(unsafe { pg_sys::SPI_keepplan(kept) }, 0, "{} cannot be kept", self.name);
            let plan = Plan { kept, by_key, writes_on_shards };
            slot.set(Some(plan));
            plan
        })
    }

    /// The rest of its heading, and its text. A form marked `(citus)` comes after the plain one.
    fn text(&self, distributed: bool) -> (&'static str, &'static str) {
        let sections = self.file.split("-- name: ").skip(1).filter_map(|s| s.split_once('\n'));
        sections
            .filter(|(heading, _)| heading.split(' ').next() == Some(self.name))
            .filter(|(heading, _)| distributed || !heading.contains("(citus)"))
            .last()
            .unwrap_or_else(|| panic!("no statement is named {}", self.name))
    }
}

/// Lets a statement past the guards and steers the planner, until dropped.
///
/// A kept plan may be made while the tables are empty and must still be right when they are large,
/// so unless a statement is marked `(scan)` the planner is left with index lookups alone. Setting
/// the variables directly costs nothing, where a function's SET clauses cost microseconds a call.
pub(super) struct Mode {
    was_writing: bool,
    planner: [(*mut bool, bool); 6],
}

impl Mode {
    pub(super) unsafe fn enter(by_key: bool) -> Self {
        let planner = [
            (&raw mut pg_sys::jit_enabled, false),
            (&raw mut pg_sys::enable_seqscan, !by_key),
            (&raw mut pg_sys::enable_hashjoin, !by_key),
            (&raw mut pg_sys::enable_mergejoin, !by_key),
            (&raw mut pg_sys::enable_sort, !by_key),
            (&raw mut pg_sys::enable_indexscan, true),
        ];
        let planner = planner.map(|(setting, value)| (setting, unsafe { setting.replace(value) }));
        Self { was_writing: WRITING.replace(true), planner }
    }
}

impl Drop for Mode {
    fn drop(&mut self) {
        WRITING.set(self.was_writing);
        for (setting, value) in self.planner {
            unsafe { setting.write(value) };
        }
    }
}
