//! The library leaves its host alone, and works whatever state the host is in.

use qbers::jit;

use crate::source;

#[test]
fn the_hosts_float_mode_changes_nothing_and_is_kept() {
    unsafe extern "C" {
        fn fesetround(mode: i32) -> i32;
        fn fegetround() -> i32;
        fn feenableexcept(exceptions: i32) -> i32;
        fn fedisableexcept(exceptions: i32) -> i32;
    }
    // Few AArch64 processors can trap on a float exception.
    let (downward, all) = match cfg!(target_arch = "x86_64") {
        true => (0x400, 0x3d),
        false => (0x80_0000, 0),
    };
    let il = source("function l $f() {;@s;%x =d div d_0.1, d_3;%r =l cast %x;ret %r;}");
    let compile = || unsafe { jit::compile_with(&il, &Default::default()).call::<fn() -> u64>() };
    let f = unsafe {
        fesetround(downward);
        feenableexcept(all);
        let f = compile();
        assert_eq!((fedisableexcept(all), fegetround()), (all, downward));
        fesetround(0);
        f
    };
    assert_eq!(f.unwrap()(), (0.1f64 / 3.0).to_bits());
}

#[test]
fn a_child_can_compile_while_other_threads_were_doing_so() {
    let il = "thread data $t = { z 8 } data $d = { z 300000 }";
    let is_done = std::sync::atomic::AtomicBool::new(false);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            while !is_done.load(std::sync::atomic::Ordering::Relaxed) {
                jit::compile(il).module().unwrap();
            }
        });
        let statuses = (0..200).map(|_| unsafe {
            let (child, mut status) = (libc::fork(), 0);
            if child == 0 {
                libc::alarm(20);
                libc::_exit(jit::compile(il).module().is_err().into());
            }
            libc::waitpid(child, &mut status, 0);
            status
        });
        let failure = statuses.into_iter().find(|&it| it != 0);
        is_done.store(true, std::sync::atomic::Ordering::Relaxed);
        assert_eq!(failure, None);
    });
}

#[test]
fn a_child_can_use_a_module_that_was_being_optimised() {
    let function = |n| format!("function l $f{n}(l %x) {{;@s;%y =l div %x, 7;ret %y;}};");
    let il = source(&(0..200).map(function).collect::<String>());
    let options = qbers::Options::new().lazy(true).tiered(true);
    for delay in 0..8 {
        let module = jit::compile_with(&il, &options).module().unwrap();
        let f = unsafe { module.get::<fn(i64) -> i64>("f0") }.unwrap();
        let optimising = module.optimise();
        std::thread::sleep(std::time::Duration::from_micros(100 << delay));
        let (child, mut status) = (unsafe { libc::fork() }, 0);
        if child == 0 {
            unsafe { libc::alarm(20) };
            let works = f(14) == 2 && optimising.wait().is_ok();
            unsafe { libc::_exit((!works).into()) };
        }
        unsafe { libc::waitpid(child, &mut status, 0) };
        assert_eq!(status, 0);
    }
}

#[test]
fn thread_data_goes_with_its_module() {
    let module = jit::compile("export thread data $t = { z 77777777 }")
        .module()
        .unwrap();
    let page = (unsafe { module.address("t") }.unwrap() as usize + 70_000_000) & !0xffff;
    let is_mapped = || unsafe { libc::msync(page as _, 1, libc::MS_ASYNC) } == 0;
    assert!(is_mapped());
    drop(module);
    // Another test may map this place at any moment, but not for good.
    assert!((0..1000).any(|_| !is_mapped() || {
        std::thread::sleep(std::time::Duration::from_millis(5));
        false
    }));
}

#[test]
fn another_jit_may_define_gdbs_symbols() {
    #[unsafe(no_mangle)]
    static mut __jit_debug_descriptor: [usize; 3] = [1, 0, 0];
    let linker = jit::Linker::new().gdb(true);
    let _module = linker
        .compile(&source("function $f() {;@s;ret;}"), &Default::default())
        .module();
    assert_ne!(
        unsafe { (&raw const __jit_debug_descriptor).read_volatile()[2] },
        0
    );
}
