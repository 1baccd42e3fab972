//! cargo-pgrx fills this program in and runs it, to get the install script out of the library.
#![allow(unsafe_code)] // in what it fills in

pgrx::pgrx_embed!();
