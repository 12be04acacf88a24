//! Defines the two symbols of gdb's JIT interface.

// The symbols are weak, so that another JIT in the program may define them too, and share the list.
std::arch::global_asm!(
    ".pushsection .data.__jit_debug_descriptor, \"aw\"",
    ".weak __jit_debug_descriptor",
    ".type __jit_debug_descriptor, @object",
    ".balign 8",
    "__jit_debug_descriptor: .long 1, 0, 0, 0, 0, 0",
    ".size __jit_debug_descriptor, 24",
    ".popsection",
    ".pushsection .text.__jit_debug_register_code, \"ax\"",
    ".weak __jit_debug_register_code",
    ".type __jit_debug_register_code, @function",
    ".balign 4",
    "__jit_debug_register_code: ret",
    ".size __jit_debug_register_code, . - __jit_debug_register_code",
    ".popsection",
);

unsafe extern "C" {
    static mut __jit_debug_descriptor: [usize; 3];
    safe fn __jit_debug_register_code();
}

/// Returns the address of the descriptor, which holds the list of objects.
pub fn gdb_list() -> *mut u8 {
    (&raw mut __jit_debug_descriptor).cast()
}

/// Calls the function on which gdb keeps a breakpoint, so that gdb reads the descriptor.
pub fn notify_gdb() {
    __jit_debug_register_code();
}
