//! Runs the engine as a user does.

use std::process::Command;

const MODES: [&str; 6] = ["-O0", "-O1", "-O2", "--lazy", "--tiered", "--object"];

/// Returns the exit status, the output and the errors.
fn wasm(arguments: &[&str]) -> (i32, String, String) {
    let output = Command::new(env!("CARGO_BIN_EXE_wasm"))
        .current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests"))
        .args(arguments)
        .output()
        .unwrap();
    let [out, errors] = [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
    let status = output.status.code();
    (
        status.unwrap_or_else(|| panic!("{arguments:?} crashed: {errors}")),
        out,
        errors,
    )
}

#[test]
fn scripts_pass_in_every_mode() {
    for script in [
        "scripts/calls.wast",
        "scripts/control.wast",
        "scripts/memory.wast",
    ] {
        let path = format!("{}/tests/{script}", env!("CARGO_MANIFEST_DIR"));
        let count = std::fs::read_to_string(path)
            .unwrap()
            .matches("(assert_")
            .count();
        for mode in MODES {
            let (status, out, errors) = wasm(&[mode, script]);
            assert_eq!(status, 0, "{mode}: {errors}");
            assert!(
                out.starts_with(&format!("{count} assertions passed")),
                "{out}"
            );
        }
    }
}

#[test]
fn false_assertions_fail() {
    let (status, out, errors) = wasm(&["programs/wrong.wast"]);
    assert_eq!(status, 1);
    assert_eq!(out, "0 assertions passed (0 ran code), 14 failed\n");
    assert!(errors.contains("wrong.wast:12: expected integer overflow, got unreachable"));
}

#[test]
fn a_command_prints_exits_and_reports_its_times() {
    for mode in MODES {
        let (status, out, errors) = wasm(&[mode, "programs/hello.wat", "--", "a", "b"]);
        assert_eq!((status, &*out), (2, "hello\n"), "{mode}: {errors}");
        let words = Vec::from_iter(errors.split_whitespace());
        assert!(matches!(words[..], ["compile", _, "run", _]), "{errors}");
    }
}

#[test]
fn a_lazy_body_is_validated_at_its_first_call() {
    assert_eq!(wasm(&["--lazy", "programs/invalid.wat"]).0, 0);
    let failing: [&[&str]; 2] = [
        &["programs/invalid.wat"],
        &["--lazy", "programs/invalid.wat", "--", "call it"],
    ];
    for arguments in failing {
        let (status, _, errors) = wasm(arguments);
        assert_eq!(status, 1);
        assert!(errors.contains("type mismatch"), "{errors}");
    }
}

#[test]
fn the_il_and_the_machine_code_can_be_printed() {
    let (_, il, _) = wasm(&["--il", "programs/hello.wat"]);
    assert!(
        il.contains("tailcc function $f3()") && il.contains("trapping loadw"),
        "{il}"
    );
    qbers::check(&[qbers::Source::new("hello", il)], &qbers::Options::new()).unwrap();
    let (_, code, _) = wasm(&["--disassemble", "3", "programs/hello.wat"]);
    assert!(code.contains("ret"), "{code}");
}
