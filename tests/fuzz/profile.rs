//! Any bytes are a profile or are refused, and any counts compile. This build takes any checksum.

#![no_main]

use qbers::{Options, Profile, Source};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Ok(profile) = Profile::from_bytes(bytes) {
        let source = Source::new("counted.ssa", include_str!("../tools/files/counted.ssa"));
        qbers::object(&[source], &Options::new().verify(true).profile_use(profile)).unwrap();
    }
});
