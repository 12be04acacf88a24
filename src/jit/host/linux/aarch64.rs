//! What Linux on AArch64 has of its own.

use std::arch::{asm, naked_asm};
use std::ffi::c_int;

use libc::mcontext_t;

use super::faults::{ROUTINE_STACK, Suspended, classify};
use crate::base::Error;

/// The signal for `hlt`.
pub const HALT: c_int = libc::SIGTRAP;

/// Makes new code fit to run on every thread. Its bytes go from the data cache to the instruction
/// cache, and then each core drops what it may have fetched from these addresses before.
pub fn publish_code(code: &[u8]) -> Result<(), Error> {
    unsafe extern "C" {
        fn __clear_cache(start: *const u8, end: *const u8);
    }
    const SYNC_CORES: c_int = libc::MEMBARRIER_CMD_PRIVATE_EXPEDITED_SYNC_CORE;
    const REGISTER: c_int = libc::MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED_SYNC_CORE;
    // SAFETY: the range is mapped, and neither call changes what any memory holds.
    let barrier = unsafe {
        __clear_cache(code.as_ptr_range().start, code.as_ptr_range().end);
        |command: c_int| libc::syscall(libc::SYS_membarrier, command, 0, 0) == 0
    };
    // It fails until this process has registered.
    if barrier(SYNC_CORES) || barrier(REGISTER) && barrier(SYNC_CORES) {
        return Ok(());
    }
    let cause = std::io::Error::last_os_error();
    Err(Error::new(format!(
        "cannot tell the other cores of new code: `membarrier`: {cause}"
    )))
}

/// Has every thread see the stores so far before any later one. A jump through a gate does not
/// order the loads that follow it, so the barrier has to run on their cores.
pub fn publish_stores() {
    // It has worked for the code that the stores lead to. The range is empty, and mapped.
    _ = publish_code(&[0][..0]);
}

/// The words that code has for a thread-local. It calls the first with their address, and adds the
/// thread pointer to the result. To our code that is a whole call, which may change any register.
pub fn thread_entry([storage, offset]: [usize; 2]) -> [usize; 3] {
    [thread_routine as *const () as usize, storage, offset]
}

/// Finds a thread-local, once it has seen that the stack has room.
#[unsafe(naked)]
pub extern "C" fn thread_routine() {
    unsafe extern "C" fn distance([_, descriptor @ ..]: &[usize; 3]) -> usize {
        let pointer: usize;
        // SAFETY: the register is only read, and the words are from `thread_entry`.
        unsafe {
            asm!("mrs {}, tpidr_el0", out(reg) pointer, options(nomem, nostack));
            crate::jit::thread::locate(descriptor).wrapping_sub(pointer)
        }
    }
    naked_asm!(
        ".cfi_startproc",
        "hint #34",
        "sub sp, sp, {room}; .cfi_def_cfa_offset {room}",
        "ldr xzr, [sp]",
        "add sp, sp, {room}; .cfi_def_cfa_offset 0",
        "b {distance}",
        ".cfi_endproc",
        room = const ROUTINE_STACK,
        distance = sym distance,
    )
}

/// Where in it the stack is touched.
pub const ROUTINE_PROBE: usize = 8;

pub fn suspended(registers: &mcontext_t) -> Suspended {
    let [pc, sp, anchor, link] = [
        registers.pc,
        registers.sp,
        registers.regs[15],
        registers.regs[30],
    ]
    .map(|it| it as usize);
    Suspended {
        pc,
        sp,
        anchor,
        link,
    }
}

/// # Safety
/// The frame has only just been called.
pub unsafe fn caller(frame: Suspended) -> Suspended {
    Suspended {
        pc: frame.link,
        ..frame
    }
}

pub fn enter_bridge(registers: &mut mcontext_t, stack: usize, arguments: [usize; 3]) {
    // A leaf's own return address is still in `x30`, so the column of `x16` stands in.
    #[unsafe(naked)]
    extern "C" fn bridge() {
        naked_asm!(
            ".cfi_startproc",
            ".cfi_return_column x16",
            ".cfi_def_cfa sp, 32",
            ".cfi_offset x16, -32; .cfi_offset sp, -24; .cfi_offset x15, -16; .cfi_offset x30, -8",
            "hint #38",
            "bl {}",
            "brk #1",
            ".cfi_endproc",
            sym classify,
        )
    }
    (registers.sp, registers.pc) = (stack as u64, bridge as *const () as u64);
    registers.regs[..3].copy_from_slice(&arguments.map(|it| it as u64));
}

/// Calls `pthread_exit` from a frame that has no caller.
#[unsafe(naked)]
pub extern "C" fn exit_thread() -> ! {
    naked_asm!("mov x0, #0", "bl {}", sym libc::pthread_exit)
}

/// Where a function's forwarder leads before it has code. It keeps every argument register, asks
/// the word after the slot in `x17` for the code, with the slot's address, and jumps there.
#[unsafe(naked)]
pub extern "C" fn first_call() {
    naked_asm!(
        ".cfi_startproc",
        "hint #34",
        "stp x29, x30, [sp, #-224]!",
        ".cfi_def_cfa_offset 224; .cfi_offset x29, -224; .cfi_offset x30, -216",
        "mov x29, sp",
        "stp x0, x1, [sp, #16]; stp x2, x3, [sp, #32]; stp x4, x5, [sp, #48]",
        "stp x6, x7, [sp, #64]; stp x8, x9, [sp, #80]",
        "stp q0, q1, [sp, #96]; stp q2, q3, [sp, #128]; stp q4, q5, [sp, #160]; stp q6, q7, [sp, #192]",
        "mov x0, x17",
        "ldr x16, [x17, #8]",
        "blr x16",
        "mov x16, x0",
        "ldp x0, x1, [sp, #16]; ldp x2, x3, [sp, #32]; ldp x4, x5, [sp, #48]",
        "ldp x6, x7, [sp, #64]; ldp x8, x9, [sp, #80]",
        "ldp q0, q1, [sp, #96]; ldp q2, q3, [sp, #128]; ldp q4, q5, [sp, #160]; ldp q6, q7, [sp, #192]",
        "ldp x29, x30, [sp], #224",
        ".cfi_def_cfa_offset 0; .cfi_restore x29; .cfi_restore x30",
        "br x16",
        ".cfi_endproc",
    )
}
