//! On Linux, sled flushes with `sync_file_range`, which survives a crash but not a power cut. It also reuses
//! segments on the strength of that call, so a sync from outside comes too late. Defining the symbol here
//! makes the linker send sled's calls to `fdatasync`.

#![expect(unsafe_code, reason = "replaces a C symbol")]

use std::sync::atomic::{AtomicU64, Ordering};

use crate::store::{Result, StoreError};

static CALLS: AtomicU64 = AtomicU64::new(0);

/// Runs `write`, which must flush something, and fails unless the flush came through the symbol below.
pub fn require_fdatasync(write: impl FnOnce() -> Result<()>) -> Result<()> {
    let before = CALLS.load(Ordering::SeqCst);
    write()?;
    if cfg!(target_os = "linux") && CALLS.load(Ordering::SeqCst) == before {
        let cause = "this build does not send sled's flushes to fdatasync, so a power cut would lose keys";
        return Err(StoreError::Unavailable(format!("{cause}; build it with the default linker, or use PostgreSQL")));
    }
    Ok(())
}

#[cfg(target_os = "linux")]
#[unsafe(no_mangle)]
extern "C" fn sync_file_range(file: libc::c_int, _offset: i64, _length: i64, _flags: libc::c_uint) -> libc::c_int {
    CALLS.fetch_add(1, Ordering::SeqCst);
    // SAFETY: `fdatasync` touches no memory, and completions a bad descriptor with an error.
    unsafe { libc::fdatasync(file) }
}
