//! Finds the symbol names that AArch64 assembly must quote, because they look like other operands.

/// Returns whether an assembler might read `name` as a register, a shift or a condition. It errs on
/// the side of true, since needless quotes do no harm.
pub(super) fn looks_like_operand(name: &[u8]) -> bool {
    const WORDS: &str = "sp wsp xzr wzr fp lr za zt ffr nzcv vg lsl lsr asr ror msl mul \
        uxtb uxth uxtw uxtx sxtb sxth sxtw sxtx eq ne cs hs cc lo mi pl vs vc hi ls ge lt gt le al nv";
    let stem = name.split(|&byte| byte == b'.').next().unwrap_or(name);
    let letters = stem
        .iter()
        .take_while(|it| it.is_ascii_alphabetic())
        .count();
    match stem[letters..] {
        [] => {
            letters <= 4
                && WORDS
                    .split(' ')
                    .any(|it| it.as_bytes().eq_ignore_ascii_case(stem))
        }
        [b'0'..=b'9', ..] => letters <= 2 && stem.len() <= 5,
        _ => false,
    }
}
