//! Hands log lines to a thread that writes them, so that a reader of standard error who stalls holds up no request.
//!
//! `tracing-appender` bounds its queue by lines instead of bytes, and reports a stalled exit on a standard stream,
//! where it would hang.

use std::{
    io::{self, Write},
    sync::{Condvar, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use super::metrics;

/// Lines that do not fit are dropped and counted.
const MAX_QUEUED_BYTES: usize = 1 << 20;
/// The thread pauses this long after a write, so that under load many lines share the next one.
const GATHER_TIME: Duration = Duration::from_millis(2);
const FLUSH_TIMEOUT: Duration = Duration::from_millis(500);

static QUEUE: Mutex<Queue> = Mutex::new(Queue { lines: Vec::new(), unwritten_bytes: 0, dropped_lines: 0 });
static QUEUED: Condvar = Condvar::new();
static WRITTEN: Condvar = Condvar::new();

struct Queue {
    lines: Vec<u8>,
    /// The bytes in `lines`, and those that the thread has taken from it.
    unwritten_bytes: usize,
    /// Dropped lines that the log has not mentioned yet.
    dropped_lines: u64,
}

/// Each write is one whole line.
pub struct QueueWriter;

impl Write for QueueWriter {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let mut queue = queue();
        if queue.unwritten_bytes + line.len() > MAX_QUEUED_BYTES {
            queue.dropped_lines += 1;
            metrics::LOG_LINES_DROPPED.inc();
        } else {
            if queue.lines.is_empty() {
                QUEUED.notify_one();
            }
            queue.lines.extend_from_slice(line);
            queue.unwritten_bytes += line.len();
        }
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub fn write_forever() {
    loop {
        let lines = {
            let queue = QUEUED.wait_while(queue(), |queue| queue.lines.is_empty());
            std::mem::take(&mut queue.unwrap_or_else(PoisonError::into_inner).lines)
        };
        if io::stderr().write_all(&lines).is_err() {
            metrics::LOG_LINES_DROPPED.inc_by(memchr::memchr_iter(b'\n', &lines).count() as u64);
        }
        let dropped = {
            let mut queue = queue();
            queue.unwritten_bytes -= lines.len();
            std::mem::take(&mut queue.dropped_lines)
        };
        if dropped > 0 {
            tracing::warn!(dropped, "log lines were dropped, because standard error was not read in time");
        }
        WRITTEN.notify_all();
        std::thread::sleep(GATHER_TIME);
    }
}

/// Waits briefly for the queued lines to be written, and returns whether they were.
pub fn flush() -> bool {
    let waited = WRITTEN.wait_timeout_while(queue(), FLUSH_TIMEOUT, |queue| queue.unwritten_bytes > 0);
    waited.is_ok_and(|(_queue, result)| !result.timed_out())
}

fn queue() -> MutexGuard<'static, Queue> {
    QUEUE.lock().unwrap_or_else(PoisonError::into_inner)
}
