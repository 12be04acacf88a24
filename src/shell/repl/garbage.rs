//! Decides when the engine may free replaced code. Each entry copies the process, so a session
//! that kept all its old code would slow down as it went.
//!
//! The engine knows what its code names, but not what running code has kept. So the session frees
//! nothing while there are other threads, and nothing more once any of these may exist: a pointer to
//! a definition that has been forgotten, a coroutine, or a handler that must not run before the end.

use super::guard::has_threads;

/// IL that has none of these words can make neither a coroutine nor an exit handler.
const WARY_OF: [&str; 10] = [
    "makecontext",
    "sigaltstack",
    "dlopen",
    "dlsym",
    "atexit",
    "on_exit",
    "at_quick_exit",
    "atfork",
    ".fini_array",
    ".dtors",
];

/// Collecting visits every live definition, so it waits for this many replaced ones, and for one
/// more for every few that live.
const LEAST_REPLACED: usize = 32;
const LIVE_PER_REPLACED: usize = 16;

#[derive(Default)]
pub(super) struct Garbage {
    /// This many definitions have been replaced since the last collection.
    replaced: usize,
    must_stay: bool,
}

impl Garbage {
    pub fn keep_for_good(&mut self) {
        self.must_stay = true;
    }

    /// Looks at IL that is about to be compiled.
    pub fn note_text(&mut self, il: &[u8]) {
        let has = |word: &&str| memchr::memmem::find(il, word.as_bytes()).is_some();
        self.must_stay = self.must_stay || WARY_OF.iter().any(has);
    }

    pub fn note_replaced(&mut self, count: usize) {
        self.replaced += count;
    }

    /// Says whether it is safe and worth while to collect now. If so, the count starts again.
    pub fn is_due(&mut self, live: usize) -> bool {
        let is_enough = self.replaced >= LEAST_REPLACED + live / LIVE_PER_REPLACED;
        if self.must_stay || !is_enough || has_threads() {
            return false;
        }
        self.replaced = 0;
        true
    }
}
