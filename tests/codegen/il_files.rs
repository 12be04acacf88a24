//! Runs each program in `tests/il` through every output, at every setting.
//!
//! A file ends with `# >>> output` and what it prints, in comments. Before that may come
//! `# >>> driver` and C code to link with it, which keeps the file out of the JIT. A line that
//! starts with `# not on` lists targets that cannot run the file, and then says why.

use std::fs;
use std::path::Path;

use crate::settings::{Output, SETTINGS};
use crate::support::{Run, Scratch, Toolchain};

pub struct IlFile {
    pub name: String,
    pub il: String,
}

impl IlFile {
    pub fn all() -> Vec<IlFile> {
        IlFile::in_folder("tests/il")
    }

    pub fn in_folder(folder: &str) -> Vec<IlFile> {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join(folder);
        let read = |entry: fs::DirEntry| IlFile {
            name: entry.file_name().into_string().unwrap(),
            il: fs::read_to_string(entry.path()).unwrap(),
        };
        let files: Vec<_> = fs::read_dir(folder)
            .unwrap()
            .map(|it| read(it.unwrap()))
            .collect();
        assert!(!files.is_empty());
        files
    }

    pub fn driver(&self) -> Option<String> {
        self.part("driver")
    }

    fn suits(&self, toolchain: Toolchain) -> bool {
        let lists = self.il.lines().filter_map(|it| it.strip_prefix("# not on"));
        let mut words = lists.flat_map(|list| list.split([' ', ',', ':']));
        !words.any(|word| word == toolchain.target.name())
    }

    fn part(&self, title: &str) -> Option<String> {
        let (_, rest) = self.il.split_once(&format!("# >>> {title}\n"))?;
        let lines = rest.lines().take_while(|line| !line.starts_with("# >>>"));
        let comments = lines.filter_map(|line| line.strip_prefix('#'));
        Some(
            comments
                .flat_map(|it| [it.strip_prefix(' ').unwrap_or(it), "\n"])
                .collect(),
        )
    }

    #[track_caller]
    fn expect(&self, command: &mut std::process::Command, how: std::fmt::Arguments) {
        println!("{}: {how}", self.name);
        assert_eq!(Some(command.succeeds()), self.part("output"));
    }
}

#[test]
fn run_in_the_jit() {
    let scratch = Scratch::default();
    for file in IlFile::all().iter().filter(|file| file.driver().is_none()) {
        scratch.write(&file.name, &file.il);
        // Describing the temporaries keeps them in memory at `-O0`.
        for level in ["-O0", "-O1", "-O2", "-gO0"] {
            let mut qbers = scratch.qbers();
            file.expect(
                qbers.args([level, "--verify", "--run", &file.name]),
                format_args!("{level}"),
            );
        }
    }
}

#[test]
fn benchmark_programs_print_their_output() {
    let scratch = Scratch::default();
    for file in IlFile::in_folder("benches/programs") {
        scratch.write(&file.name, &file.il);
        let mut qbers = scratch.qbers();
        file.expect(qbers.args(["--run", &file.name]), format_args!("-O2"));
    }
}

fn run_linked(output: Output) {
    let scratch = Scratch::default();
    for toolchain in Toolchain::all() {
        for file in IlFile::all().iter().filter(|it| it.suits(toolchain)) {
            let mut inputs = vec![output.file_name()];
            if let Some(driver) = file.driver() {
                scratch.write("driver.c", driver);
                toolchain
                    .c_compiler(&scratch)
                    .args(["-O1", "-funwind-tables", "-c", "driver.c"])
                    .succeeds();
                inputs.push("driver.o");
            }
            for setting in SETTINGS {
                let bytes = output.compile(&[&file.il], &setting.options(toolchain));
                scratch.write(
                    inputs[0],
                    bytes.unwrap_or_else(|it| panic!("{}: {it}", file.name)),
                );
                let mut program = toolchain.link(&scratch, &inputs);
                file.expect(
                    &mut program,
                    format_args!("{:?}, {setting:?}", toolchain.target),
                );
            }
        }
    }
}

#[test]
fn run_as_objects() {
    run_linked(Output::Object);
}

#[test]
fn run_as_assembly() {
    run_linked(Output::Assembly);
}
