//! Any bytes give an object or a refusal, and the verifiers accept whatever the front end does.

#![no_main]

use qbers::{Level, Options, Source, Target};

/// Sizes of seven digits are valid, but would spend the run on writing zeros.
fn is_slow(text: &[u8]) -> bool {
    let is_large = |run: &[u8]| run.iter().all(u8::is_ascii_digit);
    text.contains(&b'z') && text.windows(7).any(is_large)
}

libfuzzer_sys::fuzz_target!(|text: &[u8]| {
    // A form feed, which the IL has no use for, starts another file.
    let files = text.split(|&byte| byte == 0x0c);
    let sources: Vec<_> = files.map(|file| Source::new("fuzz.ssa", file)).collect();
    let options = Options::new().threads(1).verify(true);
    let options = options
        .debug_il(text.len() % 4 == 0)
        .pic(text.len() % 5 == 0)
        .target(Target::ALL[text.len() % Target::ALL.len()]);
    if let Err(error) = qbers::check(&sources, &options) {
        return assert!(error.to_string().starts_with("error: "));
    }
    if is_slow(text) {
        return;
    }
    for level in [Level::O0, Level::O2] {
        if let Err(error) = qbers::object(&sources, &options.clone().level(level)) {
            assert!(!error.to_string().contains("internal error"), "{error}");
        }
    }
});
