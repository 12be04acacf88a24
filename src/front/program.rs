//! The sources that are compiled together. All their definitions are declared first, and each
//! function's body is then read separately, on any thread.

use std::borrow::Cow;

use super::Source;
use super::check::{Declarations, Rules, Surroundings};
use super::source::{Content, count_line_ends};
use super::syntax::{Definition, Log};
use super::{build, text};
use crate::base::{Diagnostic, Error, Options, in_default_float_mode};
use crate::ir::Function;

/// Typical text has one distinct global for about this many bytes.
const BYTES_PER_SYMBOL: usize = 900;

/// A set of sources whose definitions have been declared.
pub(crate) struct Program<'s> {
    pub sources: Vec<Source<'s>>,
    pub declared: Declarations,
}

/// The buffers with which one thread reads the bodies of one program.
#[derive(Default)]
pub(crate) struct Scratch {
    text: text::BodyScratch,
    /// The builder's buffers, once a body has been built on demand.
    built: Option<build::Buffers>,
}

impl Scratch {
    /// Takes back a function that has been compiled, so that the next one can reuse its buffers.
    pub fn recycle(&mut self, func: Function) {
        self.text.recycle(func);
    }

    /// Returns these buffers, made ready for another program, or `None` if they are too large to
    /// keep.
    pub fn for_another_program(mut self: Box<Self>) -> Option<Box<Self>> {
        self.text.start_another_program().then_some(self)
    }
}

/// A callback that takes a source's index and a global name in it, and returns the name to use in
/// its place, or `None` to keep it.
type Rename<'a> = &'a mut dyn FnMut(usize, &[u8]) -> Option<Vec<u8>>;

impl<'s> Program<'s> {
    /// Reads everything but the function bodies. If that finds an error, the bodies are read too,
    /// so that all errors are reported together.
    pub fn declare(
        sources: &[Source<'s>],
        options: &Options,
        rules: Rules,
        surroundings: &dyn Surroundings,
    ) -> Result<Program<'s>, Error> {
        Program::declare_renamed(sources, options, rules, surroundings, None)
    }

    /// Works as [`Self::declare`] does, but lets `rename` replace the names of globals.
    pub fn declare_renamed(
        sources: &[Source<'s>],
        options: &Options,
        rules: Rules,
        surroundings: &dyn Surroundings,
        mut rename: Option<Rename>,
    ) -> Result<Program<'s>, Error> {
        let is_too_large = |source: &&Source| source.text().len() as u64 > Source::LARGEST;
        if let Some(source) = sources.iter().find(is_too_large) {
            let message = format!("{} is larger than the limit of 1 GiB", source.name());
            return Err(Error::new(message));
        }
        let mut program = Program {
            sources: Vec::with_capacity(sources.len()),
            declared: Declarations::new(rules),
        };
        for source in sources {
            program.add(source.clone(), options.debug_il, surroundings, &mut rename);
        }
        if let Some(path) = &options.profile_path {
            let count = program.declared.heads.len();
            let source = Source::new("<profile>", program.declared.profile_writer(path)?);
            program.add(source, false, surroundings, &mut None);
            program.declared.note_stand_ins(count);
        }
        if let Some(text) = program.declared.registration() {
            let source = Source::new("<destructors>", text);
            program.add(source, false, surroundings, &mut None);
        }
        program.declared.finish();
        if program.declared.log.has_errors() {
            program.check(surroundings)?;
        }
        Ok(program)
    }

    /// Declares one more source. With `debug_il`, the line tables point into the IL itself, unless
    /// it has a `dbgloc`.
    fn add(
        &mut self,
        source: Source<'s>,
        debug_il: bool,
        surroundings: &dyn Surroundings,
        rename: &mut Option<Rename>,
    ) {
        let declared = &mut self.declared;
        let text = source.text();
        let has_own_lines = debug_il && !text.is_empty() && !text::has_dbgloc(text);
        declared.begin_file(self.sources.len(), has_own_lines.then_some(source.name()));
        // Offsets are asked for in increasing order, so each line end is counted once.
        let mut counted = 0;
        let mut line = 1;
        let mut line_of = |offset| {
            line += count_line_ends(&text[counted..offset]) as u32;
            counted = offset;
            line
        };
        let file = self.sources.len();
        let is_renamed = rename.is_some();
        let mut apply_names = |definition: &mut Definition| {
            if let Some(rename) = rename {
                definition.rename(&mut |name| rename(file, name));
            }
        };
        let is_first = self.sources.is_empty();
        in_default_float_mode(|| match &source.content {
            // The first file needs no list of its local names, so no definition has to be kept.
            Content::Text(_) if is_first => {
                declared.reserve_symbols(text.len() / BYTES_PER_SYMBOL);
                let mut syntax_log = Log::default();
                let mut passed = 0;
                text::each_definition(text, &mut syntax_log, |definition, end| {
                    apply_names(definition);
                    declared.add(definition, &mut line_of, surroundings);
                    source.move_past(std::mem::replace(&mut passed, end)..end);
                });
                declared.log.put_after(syntax_log);
            }
            Content::Text(_) => {
                let mut definitions = text::definitions(text, &mut declared.log);
                definitions.iter_mut().for_each(apply_names);
                declared.declare_locals(&definitions);
                for definition in &mut definitions {
                    declared.add(definition, &mut line_of, surroundings);
                }
            }
            Content::Built(module) => {
                let own = module.definitions(&mut declared.log);
                let mut definitions = Cow::from(own);
                if is_renamed {
                    definitions.to_mut().iter_mut().for_each(apply_names);
                }
                if !is_first {
                    declared.declare_locals(&definitions);
                }
                let first_head = declared.heads.len();
                for definition in definitions.iter() {
                    declared.add_copy(definition, &mut line_of, surroundings);
                }
                let heads = &mut declared.heads[first_head..];
                for head in &mut *heads {
                    head.is_on_demand = module.is_on_demand(head);
                }
                if heads.iter().any(|head| head.is_on_demand) {
                    let pairs = own.iter().zip(definitions.iter());
                    declared.admit(pairs.filter_map(|it| it.0.global().zip(it.1.global())));
                }
            }
        });
        if !is_first {
            source.move_past(0..text.len());
        }
        self.sources.push(source);
    }

    /// Reads every body without compiling it, and returns the warnings.
    pub fn check(&self, surroundings: &dyn Surroundings) -> Result<Vec<Diagnostic>, Error> {
        let mut scratch = Scratch::default();
        let mut all = Log::default();
        for index in 0..self.declared.heads.len() {
            if !all.is_full() {
                all.merge(in_default_float_mode(|| self.read(index, &mut scratch, surroundings)).1);
            }
        }
        self.conclude(all)
    }

    /// Reads the body of the function at `index`. Returns its IR, or `None` if it has an error, and
    /// its errors and warnings.
    pub fn read(
        &self,
        index: usize,
        scratch: &mut Scratch,
        surroundings: &dyn Surroundings,
    ) -> (Option<Function>, Log) {
        let head = &self.declared.heads[index];
        let source = &self.sources[head.file];
        let declared = &self.declared;
        let mut log = Log::default();
        log.file = head.file;
        match &source.content {
            Content::Text(_) => text::body(
                source.text(),
                head,
                declared,
                surroundings,
                &mut scratch.text,
                &mut log,
            ),
            Content::Built(module) => {
                let Scratch { text, built } = scratch;
                module.body(
                    text.function(),
                    built,
                    head,
                    declared,
                    surroundings,
                    &mut log,
                )
            }
        }
        let before = index
            .checked_sub(1)
            .map_or(0, |it| declared.heads[it].body.end);
        source.move_past(before..head.body.end);
        if log.has_errors() {
            return (None, log);
        }
        let func = scratch.text.function();
        func.symbol = head.symbol;
        func.signature = head.signature;
        func.inlining = head.inlining;
        (Some(func.take()), log)
    }

    /// Returns the same program with its own copy of the sources.
    pub fn into_static(self) -> Program<'static> {
        Program {
            sources: self.sources.iter().map(Source::to_static).collect(),
            declared: self.declared,
        }
    }

    /// Merges the log of the bodies with that of the declarations. Returns the errors if there are
    /// any, and otherwise the warnings.
    pub fn conclude(&self, mut log: Log) -> Result<Vec<Diagnostic>, Error> {
        log.merge(self.declared.log.clone());
        log.finish(|file, span| self.sources[file].excerpt(span))
    }
}
