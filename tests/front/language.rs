//! Spellings that mean the same give the same object.

use qbers::{Options, Source};

use crate::{function, object, samples};

#[track_caller]
fn same(a: &str, b: &str) {
    assert!(object(a) == object(b), "these differ:\n{a}\n{b}");
}

fn data(items: &str) -> String {
    format!("export data $x = {{ {items} }}")
}

#[test]
fn line_ends_marks_and_comments_change_nothing() {
    for clean in samples() {
        let lines: Vec<_> = clean.split(|&byte| byte == b'\n').collect();
        let variants = [
            lines.join(&b"\r\n"[..]),
            lines.join(&b" # \0\xff\r\" }\n"[..]),
            [b"\xef\xbb\xbf", &clean[..]].concat(),
            clean.trim_ascii_end().to_vec(),
        ];
        let expected = object(&clean);
        assert!(variants.iter().all(|variant| object(variant) == expected));
    }
    same(&data("b \"a\r\nb\""), &data("b \"a\nb\""));
}

#[test]
fn an_outline_starts_after_a_byte_order_mark() {
    let parts = qbers::outline::parts("\u{feff}data $x = { }".as_bytes());
    assert_eq!(parts[0].span, 3..16);
}

#[test]
fn strings_are_read_as_the_assembler_reads_them() {
    same(
        &data(r#"b "\b\f\n\r\t\v\\\"""#),
        &data("b 8 12 10 13 9 11 92 34"),
    );
    same(&data(r#"b "\1012\400\18\089""#), &data("b 65 50 0 16 73"));
    same(&data(r#"b "\x4142-\X\a#""#), &data("b 66 45 0 97 35"));
    assert!(object(b"export data $x = { b \"\0\xff\r\" }") == object(data("b 0 255 13")));
}

#[test]
fn integers_wrap_and_are_cut_to_their_field() {
    same(
        &data("l 18446744073709551617, w 010 1-2"),
        &data("l 1, w 10 1 4294967294"),
    );
    same(&data("b 257, h -1, s 1"), &data("b 1 255 255 1 0 0 0"));
}

#[test]
fn a_letter_may_be_repeated_before_each_number() {
    same(
        &data("h 1, h 2, h 3 4, h -5, h 6, b 7, b 8, b \"a\", z 1, z 2, d 9, d d_0,"),
        &data("h 1 2 3 4 -5 6, b 7 8 97, z 3, l 9 0"),
    );
}

#[test]
fn floats_are_rounded_once_to_the_nearest() {
    let doubles = [
        ("d_.5", 0.5),
        ("d_+5.", 5.0),
        ("d_1E-2", 0.01),
        ("d_-0", -0.0),
        ("d_-Infinity", f64::NEG_INFINITY),
        ("d_1e999", f64::INFINITY),
        ("d_-nan", f64::from_bits(0xfff8 << 48)),
        ("d_0x1.8p1", 3.0),
        ("d_-0X.1e", -0.1171875),
        ("d_0x0p5", 0.0),
        ("d_0x1.00000000000008p0", 1.0),
        ("d_0x1.000000000000080000000000001p0", 1.0f64.next_up()),
        ("d_0x1.00000000000018p0", 1.0f64.next_up().next_up()),
        ("d_0x1.fffffffffffffp+1023", f64::MAX),
        ("d_0x1.fffffffffffff8p1023", f64::INFINITY),
        ("d_0x1p5000", f64::INFINITY),
        ("d_0x1p-1022", f64::MIN_POSITIVE),
        ("d_0x1.8p-1075", f64::from_bits(1)),
        ("d_0x1p-1075", 0.0),
        ("d_0x1p-5000", 0.0),
    ];
    for (spelling, value) in doubles {
        same(
            &data(&format!("d {spelling}")),
            &data(&format!("l {}", value.to_bits())),
        );
    }
    let singles = [
        ("s_1.00000005960464477539062500001", 1.0f32.next_up()),
        ("s_0x1p-149", f32::from_bits(1)),
        ("s_0x1p128", f32::INFINITY),
        ("s_nan", f32::from_bits(0x7fc0 << 16)),
    ];
    for (spelling, value) in singles {
        same(
            &data(&format!("l {spelling}")),
            &data(&format!("l {}", value.to_bits())),
        );
    }
}

#[test]
fn blanks_newlines_and_last_commas_are_free_where_they_may_stand() {
    same(
        "export\nexport data\n$\"x\"\n=\nalign\n8\n{\nw-1\n2\n,b\"a\",l $x+-1,}type\n:t={w,}",
        &data("w -1 2, b \"a\", l $x + -1"),
    );
    same(
        "export function w $f(w%a,)\n{ @s\n%x=w call extern $g(w%a,)\nret%x\n}",
        "export function w $f(w %a) {\n@s\n%x =w call $g(w %a)\nret %x\n}",
    );
}

#[test]
fn names_that_differ_anywhere_are_different() {
    let program = |name: fn(usize) -> String| {
        let assign = |n| format!("%{} =w add %w, {n}\n", name(n));
        let store = |n| format!("volatile storew %{}, %l\n", name(n));
        let lines: String = (0..300).map(assign).chain((0..300).map(store)).collect();
        format!("export {}", function(&(lines + "ret 0")))
    };
    let short = program(|n| format!("t{n}"));
    same(&short, &program(|n| format!("a.long.prefix${n}")));
    same(&short, &program(|n| "x".repeat(n + 1)));
}

#[test]
fn only_letters_digits_and_three_marks_continue_a_name() {
    for stem in ["a", "abcdefg", "abcdefgh", "abcdefghijk"] {
        for byte in (0..=255).filter(|byte| !b" \t\r".contains(byte)) {
            let text = [b"type :", stem.as_bytes(), &[byte], b"z = { }"].concat();
            let is_valid = qbers::check(&[Source::new("name.ssa", text)], &Options::new()).is_ok();
            assert_eq!(
                is_valid,
                byte.is_ascii_alphanumeric() || b"._$".contains(&byte)
            );
        }
    }
}

#[test]
fn files_share_only_their_exports_and_the_strongest_wins() {
    let files = [
        "data $own = { l 1 } weak export data $pick = { l 10 } common data $pool = { z 8 }
         export function l $first() {\n@a\n%x =l loadl $own\nret %x\n}",
        "export function l $sum() {\n@a\n%a =l call $first()\n%b =l loadl $own\n%c =l loadl $pick
         %a =l add %a, %b\n%a =l add %a, %c\nret %a\n}
         data $own = { l 200 } common data $pool = { z 64 }",
        "export data $pick = { l 30 } export data $own = { l 4000 }",
        "weak data $pick = { l 50 }",
    ];
    let sources = files.map(|text| Source::new("part.ssa", text));
    let module = qbers::jit::compile_with(&sources, &Options::new())
        .module()
        .unwrap();
    // SAFETY: the function only reads the module's own data.
    let sum = unsafe { module.get::<fn() -> i64>("sum") }.unwrap();
    assert_eq!(sum(), 231);
}

#[test]
fn a_definition_that_gives_way_still_hides_its_name() {
    let (weak, strong) = ("weak hidden data $x = { w 1 }", "export data $x = { w 2 }");
    for files in [[weak, strong], [strong, weak]] {
        let sources = files.map(|text| Source::new("part.ssa", text));
        let both = qbers::object(&sources, &Options::new()).unwrap();
        assert!(both.bytes() == object("hidden data $x = { w 2 }"));
    }
}

#[test]
fn deep_input_needs_no_deep_stack() {
    const DEPTH: usize = 20_000;
    let types: String = (0..DEPTH)
        .map(|n| format!("type :t{} = {{ :t{n} }}\n", n + 1))
        .collect();
    let blocks: String = (0..DEPTH)
        .map(|n| format!("jnz %w, @b{n}, @end\n@b{n}\n%w =w call $g()\n"))
        .collect();
    let body = function(&format!("{blocks}@end\ncall $h(:t{DEPTH} %l)\nret %w"));
    let text = format!("type :t0 = {{ w }}\n{types}export {body}");
    let compile = move || {
        let sources = [Source::new("deep.ssa", text)];
        qbers::object(&sources, &Options::new().threads(1).verify(false)).map(drop)
    };
    let thread = std::thread::Builder::new().stack_size(256 << 10);
    thread.spawn(compile).unwrap().join().unwrap().unwrap();
}

#[test]
fn zeroed_data_takes_no_room() {
    assert!(object(data("z 4000000000")).len() < 1000);
}

#[test]
fn the_manual_is_valid_il() {
    let blocks = include_str!("../../docs/il.md")
        .split("```")
        .skip(1)
        .step_by(2);
    assert_eq!(blocks.map(object).count(), 6);
    let guide = include_str!("../../docs/runtimes.md");
    object(guide.split("```").nth(1).unwrap());
}

#[test]
fn only_an_integer_beyond_64_bits_is_warned_of() {
    for (spelling, wraps) in [
        ("18446744073709551615", false),
        ("0018446744073709551615", false),
        ("18446744073709551616", true),
        ("100000000000000000000", true),
        ("9999999999999999999", false),
        ("-9223372036854775808", false),
        ("-09223372036854775808", false),
        ("-9223372036854775809", true),
        ("-10000000000000000000", true),
    ] {
        let text = format!(
            "data $d = {{ l {spelling} }}\nfunction l $f() {{\n@start\nret {spelling}\n}}\n"
        );
        let sources = [qbers::Source::new("test.ssa", text)];
        let warnings = qbers::check(&sources, &qbers::Options::new()).unwrap();
        assert_eq!(warnings.len(), 2 * usize::from(wraps), "{spelling}");
    }
}
