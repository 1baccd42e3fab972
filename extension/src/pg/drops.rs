//! Notice of an extension's drop, which its own event triggers cannot give: they go with it.

use std::ffi::{CStr, c_int, c_void};
use std::sync::OnceLock;

use pgrx::pg_sys::{self, ObjectAccessType, Oid};

struct Hook {
    check: fn(&CStr),
    previous: pg_sys::object_access_hook_type,
}

static HOOK: OnceLock<Hook> = OnceLock::new();

/// From now on this backend calls `check` with the name of each extension that it drops.
/// Only the first call counts.
pub fn before_extension_drop(check: fn(&CStr)) {
    HOOK.get_or_init(|| {
        let previous = unsafe { (&raw mut pg_sys::object_access_hook).replace(Some(accessed)) };
        Hook { check, previous }
    });
}

unsafe extern "C-unwind" fn accessed(
    access: ObjectAccessType::Type,
    class: Oid,
    object: Oid,
    part: c_int,
    detail: *mut c_void,
) {
    let Some(hook) = HOOK.get() else { return };
    unsafe {
        if access == ObjectAccessType::OAT_DROP && class == pg_sys::ExtensionRelationId {
            pgrx::pgrx_extern_c_guard(|| {
                let name = pg_sys::get_extension_name(object);
                if !name.is_null() {
                    (hook.check)(CStr::from_ptr(name));
                }
            });
        }
        // Its error may jump over this frame, which holds nothing to drop.
        if let Some(previous) = hook.previous {
            previous(access, class, object, part, detail);
        }
    }
}
