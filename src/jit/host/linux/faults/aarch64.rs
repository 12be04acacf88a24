//! The assembly of the signal handler and of the bridge, for AArch64.

use std::arch::naked_asm;

use libc::mcontext_t;

use super::{Suspended, raise, receive};

/// Handles a signal. It builds a [`Delivery`](super::Delivery), and calls [`receive`]. If the
/// signal is the host's, it then jumps to the host's handler, which thus has the whole stack and
/// returns straight to the kernel.
#[unsafe(naked)]
pub extern "C" fn handler() {
    naked_asm!(
        ".cfi_startproc",
        "hint #34",
        "mov x9, sp",
        "sub sp, sp, #80; .cfi_def_cfa_offset 80",
        "stp x0, x1, [sp]; stp x2, x9, [sp, #16]",
        "str x30, [sp, #64]; .cfi_offset x30, -16",
        "mov x0, sp",
        "bl {}",
        "ldp x0, x1, [sp]; ldp x2, x9, [sp, #16]; ldr x16, [sp, #32]; ldr x30, [sp, #64]",
        // The frame pointer points into the kernel's frame, and so moves with it.
        "add x10, sp, #80; sub x10, x9, x10; add x29, x29, x10",
        "mov sp, x9; .cfi_def_cfa_offset 0; .cfi_restore x30",
        "cbz x16, 2f",
        "br x16",
        "2: ret",
        ".cfi_endproc",
        sym receive,
    )
}

/// Resumes the code that a signal interrupted, given the two pointers into the signal's frame.
#[unsafe(naked)]
pub unsafe extern "C" fn return_from_signal(_: *mut libc::siginfo_t, _: *mut libc::ucontext_t) -> ! {
    naked_asm!("mov sp, x0", "mov x8, {}", "svc #0", const libc::SYS_rt_sigreturn)
}

/// Returns the state of the caller of a function.
///
/// # Safety
/// The function has only just been called, and has run no instruction.
pub unsafe fn caller(mut frame: Suspended) -> Suspended {
    frame.pc = frame.link;
    frame
}

/// Changes a signal's context so that the thread resumes in the bridge. `stack` is the address of a
/// [`Diverted`](super::Diverted), which starts with the registers of the bridge's caller.
pub fn enter_bridge(registers: &mut mcontext_t, stack: usize) {
    // A leaf's own return address is still in `x30`, so the column of `x16` stands in.
    #[unsafe(naked)]
    extern "C" fn bridge() {
        naked_asm!(
            ".cfi_startproc",
            ".cfi_return_column x16",
            ".cfi_def_cfa sp, 32",
            ".cfi_offset x16, -32; .cfi_offset sp, -24; .cfi_offset x15, -16; .cfi_offset x30, -8",
            "hint #38",
            "mov x0, sp",
            "bl {}",
            "brk #1",
            ".cfi_endproc",
            sym raise,
        )
    }
    registers.sp = stack as u64;
    registers.pc = bridge as *const () as u64;
}
