//! What Linux on x86-64 has of its own.

use std::arch::naked_asm;
use std::ffi::c_int;

use libc::{REG_R11, REG_RDI, REG_RDX, REG_RIP, REG_RSI, REG_RSP, mcontext_t};

use super::faults::{ROUTINE_STACK, Suspended, classify};
use crate::base::Error;

/// The signal for `hlt`.
pub const HALT: c_int = libc::SIGILL;

/// Makes new code fit to run on every thread. Here the caches see to that.
pub fn publish_code(_: &[u8]) -> Result<(), Error> {
    Ok(())
}

/// Has every thread see the stores so far before any later one. Here loads are in order anyway.
pub fn publish_stores() {}

/// The words that code has for a thread-local. It calls the routine that takes them by name.
pub fn thread_entry(descriptor: [usize; 2]) -> [usize; 2] {
    descriptor
}

/// [`locate`](crate::jit::thread::locate), once it has seen that the stack has room.
#[unsafe(naked)]
pub extern "C" fn thread_routine() {
    naked_asm!(
        ".cfi_startproc",
        "endbr64",
        "sub rsp, {room}; .cfi_adjust_cfa_offset {room}",
        "mov rax, [rsp]",
        "add rsp, {room}; .cfi_adjust_cfa_offset -{room}",
        "jmp {locate}",
        ".cfi_endproc",
        room = const ROUTINE_STACK,
        locate = sym crate::jit::thread::locate,
    )
}

/// Where in it the stack is touched.
pub const ROUTINE_PROBE: usize = 11;

pub fn suspended(registers: &mcontext_t) -> Suspended {
    let [pc, sp, anchor] =
        [REG_RIP, REG_RSP, REG_R11].map(|it| registers.gregs[it as usize] as usize);
    Suspended {
        pc,
        sp,
        anchor,
        link: 0,
    }
}

/// # Safety
/// The frame has only just been called.
pub unsafe fn caller(frame: Suspended) -> Suspended {
    // SAFETY: the call has pushed its return address.
    let pc = unsafe { *(frame.sp as *const usize) };
    Suspended {
        pc,
        sp: frame.sp + 8,
        ..frame
    }
}

pub fn enter_bridge(registers: &mut mcontext_t, stack: usize, [a, b, c]: [usize; 3]) {
    #[unsafe(naked)]
    extern "C" fn bridge() {
        naked_asm!(
            ".cfi_startproc",
            ".cfi_def_cfa rsp, 32",
            ".cfi_offset rip, -32; .cfi_offset rsp, -24; .cfi_offset r11, -16",
            "call {}",
            "ud2",
            ".cfi_endproc",
            sym classify,
        )
    }
    let start = bridge as *const () as usize;
    for (register, value) in [
        (REG_RSP, stack),
        (REG_RIP, start),
        (REG_RDI, a),
        (REG_RSI, b),
        (REG_RDX, c),
    ] {
        registers.gregs[register as usize] = value as i64;
    }
}

/// Calls `pthread_exit` from a frame that has no caller.
#[unsafe(naked)]
pub extern "C" fn exit_thread() -> ! {
    naked_asm!("push rax", "xor edi, edi", "call {}", sym libc::pthread_exit)
}

/// Where a function's forwarder leads before it has code. It keeps every argument register, asks
/// the word after the slot in `r11` for the code, with the slot's address, and jumps there.
#[unsafe(naked)]
pub extern "C" fn first_call() {
    naked_asm!(
        ".cfi_startproc",
        "endbr64",
        "sub rsp, 184",
        ".cfi_adjust_cfa_offset 184",
        ".irp number, 0, 1, 2, 3, 4, 5, 6, 7",
        "movups [rsp + 16 * \\number], xmm\\number",
        ".endr",
        "mov [rsp + 128], rdi; mov [rsp + 136], rsi; mov [rsp + 144], rdx; mov [rsp + 152], rcx",
        "mov [rsp + 160], r8; mov [rsp + 168], r9; mov [rsp + 176], rax",
        "mov rdi, r11",
        "call [r11 + 8]",
        "mov r11, rax",
        ".irp number, 0, 1, 2, 3, 4, 5, 6, 7",
        "movups xmm\\number, [rsp + 16 * \\number]",
        ".endr",
        "mov rdi, [rsp + 128]; mov rsi, [rsp + 136]; mov rdx, [rsp + 144]; mov rcx, [rsp + 152]",
        "mov r8, [rsp + 160]; mov r9, [rsp + 168]; mov rax, [rsp + 176]",
        "add rsp, 184",
        ".cfi_adjust_cfa_offset -184",
        "jmp r11",
        ".cfi_endproc",
    )
}
