//! Any bytes load or are refused. This build takes any checksum, so damage reaches the linker.

#![no_main]

libfuzzer_sys::fuzz_target!(|object: &[u8]| {
    // Nothing runs until a function is asked for.
    let _ = qbers::jit::Linker::new().load(object).module();
});
