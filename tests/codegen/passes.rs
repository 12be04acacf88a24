//! Checks what the optimiser makes of the functions in `tests/passes`, and what selection and
//! allocation make of those in `tests/machine/dumps`.
//!
//! Comments after a function say what its dump must be like. In a pattern, `*` is any text.
//!
//! | Comment | Meaning |
//! | --- | --- |
//! | `# has: PATTERN` | A line matches, after the line of the previous `has` |
//! | `# next: PATTERN` | So does the line right after that one |
//! | `# lacks: PATTERN` | No line matches |
//! | `# dump: PASS` | Look after the last run of this pass, not at the final code |
//! | `# with: FLAG` | Compile with `--builtins`, `--strict`, `--pic`, `-O1`, `--cpu x86-64-v3`, `-t TARGET` or `--skip PASS` |
//! | `# with: --trained` | Compile with the profile of one call of the file's `$train` |
//! | `# fails with: FLAG` | The rest is untrue with one of those, `--no-builtins` or `--untrained` |

use qbers::{Cpu, Level, Options, Profile, Source, Target, jit};

use crate::il_files::IlFile;
use crate::support::profile;

const FOLDER: &str = "tests/passes";

#[derive(Default)]
struct Expectation<'a> {
    function: &'a str,
    dump: Option<&'a str>,
    /// Each is a run of lines.
    present: Vec<Vec<&'a str>>,
    absent: Vec<&'a str>,
    flags: Vec<&'a str>,
    undone_by: Vec<&'a str>,
}

fn expectations(il: &str) -> Vec<Expectation<'_>> {
    let mut all = Vec::<Expectation>::new();
    for line in il.lines() {
        let header = line
            .trim_start_matches("export ")
            .trim_start_matches("weak ");
        if header.trim_start_matches("tailcc ").starts_with("function") {
            let function = line.split(['$', '(']).nth(1).unwrap();
            all.push(Expectation {
                function,
                ..Expectation::default()
            });
        } else if let Some((key, text)) = line.strip_prefix("# ").and_then(|it| it.split_once(": "))
            && key.starts_with(char::is_lowercase)
        {
            let last = all.last_mut().unwrap();
            match key {
                "has" => last.present.push(vec![text]),
                "next" => last.present.last_mut().unwrap().push(text),
                "lacks" => last.absent.push(text),
                "dump" => last.dump = Some(text),
                "with" => last.flags.push(text),
                "fails with" => last.undone_by.push(text),
                _ => panic!("unknown check: {line}"),
            }
        }
    }
    all.retain(|it| !it.present.is_empty() || !it.absent.is_empty());
    all
}

fn matches(mut line: &str, pattern: &str) -> bool {
    pattern
        .split('*')
        .all(|part| line.split_once(part).map(|(_, rest)| line = rest).is_some())
}

fn train(il: &str) -> Profile {
    let options = Options::new().tiered(true).replace_after(u64::MAX);
    let module = jit::compile_with(&[Source::new("test", il)], &options)
        .module()
        .unwrap();
    // SAFETY: the file is written to be run.
    unsafe { module.get::<fn()>("train") }.unwrap()();
    // Written afresh, the counts pass for those of a whole run.
    let records = profile::records(&module.profile().to_bytes());
    Profile::from_bytes(&profile::file(&records)).unwrap()
}

fn with_flag(options: Options, flag: &str, il: &str) -> Options {
    match flag {
        "--trained" => options.profile_use(train(il)),
        "--untrained" => options.profile_use(Profile::default()),
        "--builtins" => options.builtins(true),
        "--no-builtins" => options.builtins(false),
        "--strict" => options.strict(true),
        "--pic" => options.pic(true),
        "-O1" => options.level(Level::O1),
        "--cpu x86-64-v2" => options.cpu(Cpu::X86_64V2),
        "--cpu x86-64-v3" => options.cpu(Cpu::X86_64V3),
        _ if let Some(name) = flag.strip_prefix("-t ") => {
            options.target(*Target::ALL.iter().find(|it| it.name() == name).expect(name))
        }
        _ => options.skip_pass(flag.strip_prefix("--skip ").expect(flag)),
    }
}

impl Expectation<'_> {
    /// A function that has been dropped has an empty dump.
    fn check(&self, il: &str, options: Options) -> Result<(), String> {
        let options = options
            .verify(true)
            .dump_pass(self.dump.unwrap_or("optimised"));
        let object = qbers::object(&[Source::new("test", il)], &options).unwrap();
        let dump = object
            .dumps()
            .iter()
            .rfind(|it| it.function() == self.function);
        let text = dump.map_or("", |it| it.text());
        let lines: Vec<_> = text.lines().collect();

        let mut rest = &lines[..];
        for run in &self.present {
            let is_here =
                |window: &[&str]| window.iter().zip(run).all(|(line, it)| matches(line, it));
            let at = rest.windows(run.len()).position(is_here);
            rest = &rest[at.ok_or_else(|| format!("lacks {run:?}\n{text}"))? + run.len()..];
        }
        match self
            .absent
            .iter()
            .find(|it| lines.iter().any(|line| matches(line, it)))
        {
            Some(pattern) => Err(format!("has {pattern:?}\n{text}")),
            None => Ok(()),
        }
    }
}

#[test]
fn do_what_their_files_say() {
    let mut faults = Vec::new();
    for IlFile { name, il } in [FOLDER, "tests/machine/dumps"]
        .into_iter()
        .flat_map(IlFile::in_folder)
    {
        let expectations = expectations(&il);
        assert!(!expectations.is_empty(), "{name} checks nothing");
        for expected in expectations {
            let place = format!("{name}: ${}", expected.function);
            let options = expected.flags.iter().fold(Options::new(), |options, flag| {
                with_flag(options, flag, &il)
            });
            if let Err(fault) = expected.check(&il, options.clone()) {
                faults.push(format!("{place} {fault}"));
            }
            for flag in &expected.undone_by {
                if expected
                    .check(&il, with_flag(options.clone(), flag, &il))
                    .is_ok()
                {
                    faults.push(format!("{place} passes even with {flag}"));
                }
            }
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn each_is_shown_to_stop_when_skipped() {
    let refusal = qbers::object(&[], &Options::new().skip_pass("?"))
        .unwrap_err()
        .to_string();
    let (_, names) = refusal.split_once("there are ").unwrap();
    let files = IlFile::in_folder(FOLDER);
    for name in names.trim().split(", ") {
        let line = format!("# fails with: --skip {name}\n");
        assert!(
            files.iter().any(|file| file.il.contains(&line)),
            "no file in tests/passes has `{}`",
            line.trim()
        );
    }
}
