//! What Linux on x86-64 has of its own.

use std::arch::{asm, naked_asm};
use std::ffi::{c_int, c_void};

use libc::{REG_R11, REG_RIP, REG_RSP, mcontext_t};

use super::faults::{raise, receive};
use super::signal_frame::SignalFrame;
use super::stacks::Callback;
use crate::base::Error;

/// The signal for `hlt`.
pub const HALT: c_int = libc::SIGILL;
/// A function may use this many bytes below its stack pointer.
pub const RED_ZONE: usize = 128;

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

/// Returns the distance of a `thread_local!` from the thread pointer, if it is the same in every thread
/// and [`block_routine`] can run.
pub fn thread_pointer_offset(address: usize) -> Option<i32> {
    let pointer: usize;
    // SAFETY: the ABI keeps the thread pointer in its first word, and `errno` is always there.
    let errno = unsafe {
        asm!("mov {}, fs:0", out(reg) pointer, options(nostack, readonly));
        libc::__errno_location() as usize
    };
    // The C library's block is a static one, and so is all that lies between it and the pointer.
    if !(errno..pointer).contains(&address) || !is_x86_feature_detected!("xsave") {
        return None;
    }
    i32::try_from(address.wrapping_sub(pointer) as isize).ok()
}

/// Starts a routine through which compiled code enters Rust. A trap cannot leave from the middle of
/// Rust, so the routine first touches as much stack as it will need.
macro_rules! probing {
    ($room:literal, $($rest:tt)*) => {
        naked_asm!(
            ".cfi_startproc",
            "endbr64",
            concat!("sub rsp, ", $room, "; .cfi_adjust_cfa_offset ", $room),
            "test [rsp], rsp",
            concat!("add rsp, ", $room, "; .cfi_adjust_cfa_offset -", $room),
            $($rest)*
        )
    };
}

/// Whether the instruction at this address is the probe of such a routine.
pub fn is_probe(address: usize) -> bool {
    const PROBE: usize = 11;
    let routines: [extern "C" fn(); _] = [thread_routine, block_routine, call_first_word, first_call];
    routines.iter().any(|&it| it as usize + PROBE == address)
}

/// Stands for `__tls_get_addr`: it takes a descriptor, and returns the variable's address.
#[unsafe(naked)]
pub extern "C" fn thread_routine() {
    probing!(2048, "jmp {}", ".cfi_endproc", sym crate::jit::thread::locate)
}

/// Takes a descriptor in `r11`, and returns there the thread's block. It keeps all other registers,
/// and takes the stack at any alignment, so the code that calls it needs no frame.
#[unsafe(naked)]
pub extern "C" fn block_routine() {
    probing!(
        3072,
        "push rbp; .cfi_adjust_cfa_offset 8; .cfi_offset rbp, -16",
        "mov rbp, rsp; .cfi_def_cfa_register rbp",
        "push rax; push rcx; push rdx; push rsi; push rdi; push r8; push r9; push r10",
        // The SSE and AVX state ends at byte 832, and the header at 512 must start as zeros.
        "sub rsp, 832; and rsp, -64",
        "xor edx, edx",
        ".irp word, 0, 1, 2, 3, 4, 5, 6, 7",
        "mov [rsp + 512 + 8 * \\word], rdx",
        ".endr",
        "mov eax, 6; xsave [rsp]",
        "mov rdi, r11",
        "call {}",
        "mov r11, rax",
        "xor edx, edx; mov eax, 6; xrstor [rsp]",
        "lea rsp, [rbp - 64]",
        "pop r10; pop r9; pop r8; pop rdi; pop rsi; pop rdx; pop rcx; pop rax",
        "pop rbp; .cfi_def_cfa rsp, 8; .cfi_restore rbp",
        "ret",
        ".cfi_endproc",
        sym crate::jit::thread::locate_block,
    )
}

/// Takes the address of a structure, and passes it to the function in its first word.
#[unsafe(naked)]
pub extern "C" fn call_first_word() {
    probing!(1024, "jmp [rdi]", ".cfi_endproc")
}

/// Calls the callback with its stack pointer at `top`.
#[unsafe(naked)]
pub unsafe extern "C-unwind" fn call_on_stack(data: *mut c_void, callback: Callback, top: usize) {
    naked_asm!(
        ".cfi_startproc",
        "push rbp; .cfi_adjust_cfa_offset 8; .cfi_offset rbp, -16",
        "mov rbp, rsp; .cfi_def_cfa_register rbp",
        "mov rsp, rdx",
        "call rsi",
        "leave; .cfi_def_cfa rsp, 8; .cfi_restore rbp",
        "ret",
        ".cfi_endproc",
    )
}

/// Calls the callback from a frame that marks a guard.
#[unsafe(naked)]
pub unsafe extern "C-unwind" fn guard_frame(data: *mut c_void, callback: Callback) {
    naked_asm!(
        ".cfi_startproc",
        "push rax; .cfi_adjust_cfa_offset 8",
        "call rsi",
        "pop rax; .cfi_adjust_cfa_offset -8",
        "ret",
        ".cfi_endproc",
    )
}

/// The callback returns to this offset in [`guard_frame`].
pub const GUARD_RETURN: usize = 3;

/// The signal handler. It leaves by a jump if the signal is the host's, whose handler thus has all of
/// its stack, and returns straight to the kernel.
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

/// The kernel's frame starts with the return address, and the context follows.
pub fn frame_start(frame: SignalFrame) -> usize {
    frame.context as usize - 8
}

/// Corrects the pointers within a frame that has been copied over this distance.
///
/// # Safety
/// The frame is the copy.
pub unsafe fn adjust_frame(frame: SignalFrame, distance: usize) {
    // SAFETY: passed on to the caller.
    let state = unsafe { &mut (*frame.context).uc_mcontext.fpregs };
    if !state.is_null() {
        *state = (*state as usize).wrapping_add(distance) as _;
    }
}

/// Goes on where a signal interrupted the thread, given the two pointers into its frame.
#[unsafe(naked)]
pub unsafe extern "C" fn return_from_signal(_: *mut libc::siginfo_t, _: *mut libc::ucontext_t) -> ! {
    naked_asm!("mov rsp, rsi", "mov eax, {}", "syscall", const libc::SYS_rt_sigreturn)
}

/// What the unwind rules of an interrupted frame may name, besides callee-saved registers.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Suspended {
    pub pc: usize,
    pub sp: usize,
    /// A large frame is measured from `r11` while it is being probed.
    anchor: usize,
}

pub fn suspended(registers: &mcontext_t) -> Suspended {
    let [pc, sp, anchor] =
        [REG_RIP, REG_RSP, REG_R11].map(|it| registers.gregs[it as usize] as usize);
    Suspended { pc, sp, anchor }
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

/// `stack` is the address of a `Diverted`, which starts with the bridge's caller.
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

/// Calls `pthread_exit` from a frame that has no caller.
#[unsafe(naked)]
pub extern "C" fn exit_thread() -> ! {
    naked_asm!("push rax", "xor edi, edi", "call {}", sym libc::pthread_exit)
}

/// Where a function's forwarder leads before it has code. It keeps every argument register, asks
/// the word after the slot in `r11` for the code, with the slot's address, and jumps there.
#[unsafe(naked)]
pub extern "C" fn first_call() {
    probing!(
        1536,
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
