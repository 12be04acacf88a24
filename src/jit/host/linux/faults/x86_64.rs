//! The assembly of the signal handler and of the bridge, for x86-64.

use std::arch::naked_asm;

use libc::{REG_RIP, REG_RSP, mcontext_t};

use super::{Suspended, raise, receive};

/// Handles a signal. It builds a [`Delivery`](super::Delivery), and calls [`receive`]. If the
/// signal is the host's, it then jumps to the host's handler, which thus has the whole stack and
/// returns straight to the kernel.
#[unsafe(naked)]
pub extern "C" fn handler() {
    naked_asm!(
        ".cfi_startproc",
        "endbr64",
        "mov rax, rsp",
        "sub rsp, 56; .cfi_adjust_cfa_offset 56",
        "mov [rsp], edi; mov [rsp + 8], rsi; mov [rsp + 16], rdx; mov [rsp + 24], rax",
        "mov rdi, rsp",
        "call {}",
        "mov edi, [rsp]; mov rsi, [rsp + 8]; mov rdx, [rsp + 16]; mov r11, [rsp + 32]",
        "mov rsp, [rsp + 24]; .cfi_adjust_cfa_offset -56",
        "test r11, r11; jz 2f",
        "xor eax, eax; jmp r11",
        "2: ret",
        ".cfi_endproc",
        sym receive,
    )
}

/// Resumes the code that a signal interrupted, given the two pointers into the signal's frame.
#[unsafe(naked)]
pub unsafe extern "C" fn return_from_signal(_: *mut libc::siginfo_t, _: *mut libc::ucontext_t) -> ! {
    naked_asm!("mov rsp, rsi", "mov eax, {}", "syscall", const libc::SYS_rt_sigreturn)
}

/// Returns the state of the caller of a function.
///
/// # Safety
/// The function has only just been called, and has run no instruction.
pub unsafe fn caller(mut frame: Suspended) -> Suspended {
    // SAFETY: the call has pushed its return address.
    frame.pc = unsafe { *(frame.sp as *const usize) };
    frame.sp += 8;
    frame
}

/// Changes a signal's context so that the thread resumes in the bridge. `stack` is the address of a
/// [`Diverted`](super::Diverted), which starts with the registers of the bridge's caller.
pub fn enter_bridge(registers: &mut mcontext_t, stack: usize) {
    #[unsafe(naked)]
    extern "C" fn bridge() {
        naked_asm!(
            ".cfi_startproc",
            ".cfi_def_cfa rsp, 32",
            ".cfi_offset rip, -32; .cfi_offset rsp, -24; .cfi_offset r11, -16",
            "mov rdi, rsp",
            "call {}",
            "ud2",
            ".cfi_endproc",
            sym raise,
        )
    }
    registers.gregs[REG_RSP as usize] = stack as i64;
    registers.gregs[REG_RIP as usize] = bridge as *const () as i64;
}
