//! What Linux on AArch64 has of its own.

use std::arch::{asm, naked_asm};
use std::ffi::{c_int, c_void};

use libc::mcontext_t;

use super::faults::{raise, receive};
use super::signal_frame::SignalFrame;
use super::stacks::Callback;
use crate::base::Error;

/// The signal for `hlt`.
pub const HALT: c_int = libc::SIGTRAP;
/// No function uses bytes below its stack pointer.
pub const RED_ZONE: usize = 0;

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

/// Code for this processor always finds thread data through its descriptor.
pub fn thread_pointer_offset(_: usize) -> Option<i32> {
    None
}

/// No code calls this, since none is given an offset.
pub extern "C" fn block_routine() {}

/// Starts a routine through which compiled code enters Rust. A trap cannot leave from the middle of
/// Rust, so the routine first touches as much stack as it will need.
macro_rules! probing {
    ($room:literal, $($rest:tt)*) => {
        naked_asm!(
            ".cfi_startproc",
            "hint #34",
            concat!("sub sp, sp, ", $room, "; .cfi_def_cfa_offset ", $room),
            "ldr xzr, [sp]",
            concat!("add sp, sp, ", $room, "; .cfi_def_cfa_offset 0"),
            $($rest)*
        )
    };
}

/// Whether the instruction at this address is the probe of such a routine.
pub fn is_probe(address: usize) -> bool {
    const PROBE: usize = 8;
    let routines: [extern "C" fn(); _] = [thread_routine, call_first_word, first_call];
    routines.iter().any(|&it| it as usize + PROBE == address)
}

/// Takes the words of [`thread_entry`], and returns the variable's distance from the thread pointer.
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
    probing!(2048, "b {}", ".cfi_endproc", sym distance)
}

/// Takes the address of a structure, and passes it to the function in its first word.
#[unsafe(naked)]
pub extern "C" fn call_first_word() {
    probing!(1024, "ldr x16, [x0]", "br x16", ".cfi_endproc")
}

/// Calls the callback with its stack pointer at `top`.
#[unsafe(naked)]
pub unsafe extern "C-unwind" fn call_on_stack(data: *mut c_void, callback: Callback, top: usize) {
    naked_asm!(
        ".cfi_startproc",
        "hint #34",
        "stp x29, x30, [sp, #-16]!",
        "mov x29, sp",
        ".cfi_def_cfa x29, 16; .cfi_offset x29, -16; .cfi_offset x30, -8",
        "mov sp, x2",
        "blr x1",
        "mov sp, x29",
        "ldp x29, x30, [sp], #16",
        ".cfi_def_cfa sp, 0; .cfi_restore x29; .cfi_restore x30",
        "ret",
        ".cfi_endproc",
    )
}

/// Calls the callback from a frame that marks a guard.
#[unsafe(naked)]
pub unsafe extern "C-unwind" fn guard_frame(data: *mut c_void, callback: Callback) {
    naked_asm!(
        ".cfi_startproc",
        "hint #34",
        "stp x29, x30, [sp, #-16]!",
        ".cfi_def_cfa_offset 16; .cfi_offset x29, -16; .cfi_offset x30, -8",
        "mov x29, sp",
        "blr x1",
        "ldp x29, x30, [sp], #16",
        ".cfi_def_cfa_offset 0; .cfi_restore x29; .cfi_restore x30",
        "ret",
        ".cfi_endproc",
    )
}

/// The callback returns to this offset in [`guard_frame`].
pub const GUARD_RETURN: usize = 16;

/// The signal handler. It leaves by a jump if the signal is the host's, whose handler thus has all of
/// its stack, and returns straight to the kernel.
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

/// The kernel's frame starts with the signal's information.
pub fn frame_start(frame: SignalFrame) -> usize {
    frame.info as usize
}

/// Corrects the pointers within a frame that has been copied over this distance. The registers are
/// followed by records, each with a tag and a size, and only `extra_context` holds a pointer.
///
/// # Safety
/// The frame is the copy.
pub unsafe fn adjust_frame(frame: SignalFrame, distance: usize) {
    const EXTRA: u32 = 0x4558_5401;
    const RECORDS: usize = 4096;
    // SAFETY: the records are the end of the machine's context, and the last has the tag zero.
    unsafe {
        let end = (&raw mut (*frame.context).uc_mcontext).add(1);
        let mut record = end.cast::<[u32; 2]>().byte_sub(RECORDS);
        while let [tag @ (1..), size] = *record {
            if tag == EXTRA {
                let data = record.add(1).cast::<usize>();
                *data = (*data).wrapping_add(distance);
            }
            record = record.byte_add(size as usize);
        }
    }
}

/// Goes on where a signal interrupted the thread, given the two pointers into its frame.
#[unsafe(naked)]
pub unsafe extern "C" fn return_from_signal(_: *mut libc::siginfo_t, _: *mut libc::ucontext_t) -> ! {
    naked_asm!("mov sp, x0", "mov x8, {}", "svc #0", const libc::SYS_rt_sigreturn)
}

/// What the unwind rules of an interrupted frame may name, besides callee-saved registers.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Suspended {
    pub pc: usize,
    pub sp: usize,
    /// A large frame is measured from `x15` while it is being probed.
    anchor: usize,
    /// A leaf's return address is in `x30`.
    link: usize,
}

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

/// `stack` is the address of a `Diverted`, which starts with the bridge's caller.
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
    (registers.sp, registers.pc) = (stack as u64, bridge as *const () as u64);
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
    probing!(
        1536,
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
