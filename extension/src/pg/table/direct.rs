//! Writing through Postgres's executor with no plan.
//!
//! An error leaves everything here open on purpose: aborting the (sub)transaction closes it.

use std::cell::Cell;
use std::ffi::CStr;
use std::ptr::null_mut;

use pgrx::pg_sys::{self, EState, Oid, ResultRelInfo, TupleTableSlot};

use super::Table;
use crate::error::Error;
use crate::pg::row::{Datums, column_types};
use crate::pg::session::{self, raise};
use crate::pg::statement::{Mode, is_distributed};
use crate::pg::value::RowAddress;

/// Rows that are placed together, with one WAL record a page.
const ROWS_AT_ONCE: usize = 256;

/// A local table as the extension made it, locked until the transaction ends.
pub struct Open(pub(super) pg_sys::Relation);

/// A table or an index of `postage_private`.
pub(super) fn find(name: &CStr) -> Oid {
    thread_local! {
        static SCHEMA: Cell<(u64, Oid)> = const { Cell::new((0, Oid::INVALID)) };
    }
    let generation = session::generation();
    if SCHEMA.get().0 != generation {
        let schema = unsafe { pg_sys::get_namespace_oid(c"postage_private".as_ptr(), false) };
        SCHEMA.set((generation, schema));
    }
    match unsafe { pg_sys::get_relname_relid(name.as_ptr(), SCHEMA.get().1) } {
        Oid::INVALID => mismatch(),
        found => found,
    }
}

pub(super) fn mismatch() -> ! {
    raise(&Error::mismatch("a table or index"))
}

impl Open {
    pub fn for_reading(table: Table) -> Option<Self> {
        Self::new(table, pg_sys::AccessShareLock)
    }

    pub fn for_writing(table: Table) -> Option<Self> {
        unsafe { pg_sys::PreventCommandIfReadOnly(c"a write to pg_postage".as_ptr()) };
        Self::new(table, pg_sys::RowExclusiveLock)
    }

    fn new(Table(name): Table, lock: u32) -> Option<Self> {
        if is_distributed() {
            return None;
        }
        unsafe {
            let table = Self(pg_sys::table_open(find(name), lock as i32));
            let triggers = (*table.0).trigdesc.as_ref().map_or(&[][..], |all| {
                std::slice::from_raw_parts(all.triggers, all.numtriggers as usize)
            });
            let is_guard = |name| CStr::from_ptr(name).to_bytes().starts_with(b"guard");
            if (*table.0).rd_tableam == pg_sys::GetHeapamTableAmRoutine()
                && triggers.iter().all(|trigger| is_guard(trigger.tgname))
            {
                return Some(table);
            }
            table.close();
            None
        }
    }

    pub(super) fn close(self) {
        unsafe { pg_sys::table_close(self.0, pg_sys::NoLock as i32) };
    }

    pub fn insert(self, types: &[Oid], count: usize, row: impl Fn(usize) -> Datums) {
        let (table, columns) = (self.0, unsafe { (*self.0).rd_att });
        if *unsafe { column_types(columns) } != *types {
            mismatch();
        }
        self.execute(|executor @ &Executor { state, target, .. }| unsafe {
            pg_sys::ExecBSInsertTriggers(state, target);
            let mut slots: Vec<_> = (0..count.min(ROWS_AT_ONCE)).map(|_| executor.slot()).collect();
            for first in (0..count).step_by(ROWS_AT_ONCE) {
                let slots = &mut slots[..ROWS_AT_ONCE.min(count - first)];
                for (at, slot) in (first..).zip(&*slots) {
                    executor.fill(*slot, || {
                        let Datums { mut values, mut nulls } = row(at);
                        pg_sys::heap_form_tuple(columns, values.as_mut_ptr(), nulls.as_mut_ptr())
                    });
                    pg_sys::ExecConstraints(target, *slot, state);
                }
                let (some, command) = (slots.len() as i32, (*state).es_output_cid);
                let first = slots.as_mut_ptr();
                executor.in_scratch(|| {
                    pg_sys::heap_multi_insert(table, first, some, command, 0, null_mut());
                });
                for slot in &*slots {
                    #[rustfmt::skip]
                    pg_sys::ExecInsertIndexTuples(
                        target, *slot, state, false, false, null_mut(), null_mut(),
                        #[cfg(not(feature = "pg15"))] false,
                    );
                }
                executor.clear(slots);
            }
        });
    }

    pub fn update(
        self,
        names: &[&CStr],
        types: &[Oid],
        addresses: &mut [RowAddress],
        row: impl Fn(usize) -> Datums,
    ) {
        let (table, columns) = (self.0, unsafe { (*self.0).rd_att });
        let number = |name: &&CStr| unsafe { pg_sys::SPI_fnumber(columns, name.as_ptr()) };
        let mut numbers: Vec<i32> = names.iter().map(number).collect();
        let declared = unsafe { column_types(columns) };
        let declared = numbers.iter().map(|number| declared.get((number - 1) as usize));
        if !declared.eq(types.iter().map(Some)) {
            mismatch();
        }
        self.execute(|executor @ &Executor { state, target, .. }| unsafe {
            pg_sys::ExecBSUpdateTriggers(state, target);
            let (old, new) = (executor.slot(), executor.slot());
            for (at, address) in addresses.iter_mut().enumerate() {
                let mut stored = pg_sys::HeapTupleData { t_self: *address, ..Default::default() };
                let (any, mut page) = (&raw mut pg_sys::SnapshotAnyData, 0);
                let is_there = pg_sys::heap_fetch(table, any, &mut stored, &mut page, false);
                assert!(is_there, "a locked row stays where it is");
                executor.fill(new, || {
                    let Datums { mut values, mut nulls } = row(at);
                    let (values, nulls) = (values.as_mut_ptr(), nulls.as_mut_ptr());
                    let (count, numbers) = (numbers.len() as i32, numbers.as_mut_ptr());
                    pg_sys::heap_modify_tuple_by_cols(
                        &mut stored,
                        columns,
                        count,
                        numbers,
                        values,
                        nulls,
                    )
                });
                pg_sys::ReleaseBuffer(page);
                (*old).tts_tid = *address;
                pg_sys::ExecSimpleRelationUpdate(target, state, null_mut(), old, new);
                *address = (*new).tts_tid;
                executor.clear(&[new]);
            }
        });
    }

    pub fn try_lock(self, address: RowAddress) -> bool {
        let mut row = pg_sys::HeapTupleData { t_self: address, ..Default::default() };
        let mut page = 0;
        let result = unsafe {
            let result = pg_sys::heap_lock_tuple(
                self.0,
                &mut row,
                pg_sys::GetCurrentCommandId(true),
                pg_sys::LockTupleMode::LockTupleNoKeyExclusive,
                pg_sys::LockWaitPolicy::LockWaitSkip,
                false,
                &mut page,
                &mut pg_sys::TM_FailureData::default(),
            );
            pg_sys::ReleaseBuffer(page);
            result
        };
        self.close();
        result == pg_sys::TM_Result::TM_Ok
    }

    /// Runs `write` as one statement, whose AFTER triggers fire at its end.
    fn execute<T>(self, write: impl FnOnce(&Executor) -> T) -> T {
        let _mode = unsafe { Mode::enter(true) };
        unsafe {
            let state = pg_sys::CreateExecutorState();
            let caller = (&raw mut pg_sys::CurrentMemoryContext).replace((*state).es_query_cxt);
            let target = pg_sys::palloc0(size_of::<ResultRelInfo>()).cast::<ResultRelInfo>();
            pg_sys::InitResultRelInfo(target, self.0, 0, null_mut(), 0);
            pg_sys::ExecOpenIndices(target, false);
            (*state).es_opened_result_relations = pg_sys::lappend(null_mut(), target.cast());
            (*state).es_output_cid = pg_sys::GetCurrentCommandId(true);
            pg_sys::AfterTriggerBeginQuery();
            let scratch = (*pg_sys::CreateExprContext(state)).ecxt_per_tuple_memory;
            let result = write(&Executor { state, target, scratch });
            pg_sys::AfterTriggerEndQuery(state);
            pg_sys::ExecResetTupleTable((*state).es_tupleTable, false);
            pg_sys::ExecCloseResultRelations(state);
            pg_sys::CurrentMemoryContext = caller;
            pg_sys::FreeExecutorState(state);
            self.close();
            pg_sys::CommandCounterIncrement();
            result
        }
    }
}

struct Executor {
    state: *mut EState,
    target: *mut ResultRelInfo,
    /// Holds rows until they are written.
    scratch: pg_sys::MemoryContext,
}

impl Executor {
    unsafe fn slot(&self) -> *mut TupleTableSlot {
        unsafe {
            let columns = (*(*self.target).ri_RelationDesc).rd_att;
            pg_sys::ExecInitExtraTupleSlot(self.state, columns, &raw const pg_sys::TTSOpsHeapTuple)
        }
    }

    unsafe fn in_scratch<T>(&self, work: impl FnOnce() -> T) -> T {
        unsafe {
            let lasting = (&raw mut pg_sys::CurrentMemoryContext).replace(self.scratch);
            let result = work();
            pg_sys::CurrentMemoryContext = lasting;
            result
        }
    }

    /// Makes a row in the scratch memory, and puts it in a slot that is empty.
    unsafe fn fill(&self, slot: *mut TupleTableSlot, make: impl FnOnce() -> pg_sys::HeapTuple) {
        unsafe {
            pg_sys::ExecStoreHeapTuple(self.in_scratch(make), slot, true);
        }
    }

    /// Empties the slots that were filled, and frees their rows.
    unsafe fn clear(&self, slots: &[*mut TupleTableSlot]) {
        unsafe {
            for slot in slots {
                (*(**slot).tts_ops).clear.expect("every slot can be cleared")(*slot);
            }
            pg_sys::MemoryContextReset(self.scratch);
        }
        session::check_for_interrupts();
    }
}
