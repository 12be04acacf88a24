//! The sources that are compiled together: declared at once, and then read function by function.

use std::borrow::Cow;

use super::Source;
use super::check::{Declarations, Rules, Surroundings};
use super::source::{Content, count_line_ends};
use super::syntax::{Definition, Log};
use super::text;
use crate::base::{Diagnostic, Error, Options, in_default_float_mode};
use crate::ir::Function;

/// About how many bytes of text name one more global.
const BYTES_PER_SYMBOL: usize = 900;

pub(crate) struct Program<'s> {
    pub sources: Vec<Source<'s>>,
    pub declared: Declarations,
}

/// A thread's buffers, for one program.
pub(crate) type Scratch = text::BodyScratch;

/// Takes the index of a source and a name in it, and may give the name to use.
type Rename<'a> = &'a mut dyn FnMut(usize, &[u8]) -> Option<Vec<u8>>;

impl<'s> Program<'s> {
    /// Reads all but the bodies. If that finds an error, it reports those of the bodies too.
    pub fn declare(
        sources: &[Source<'s>],
        options: &Options,
        rules: Rules,
        surroundings: &dyn Surroundings,
    ) -> Result<Program<'s>, Error> {
        Program::declare_renamed(sources, options, rules, surroundings, None)
    }

    /// Like [`Self::declare`], but a global may get another name than the one that is written.
    pub fn declare_renamed(
        sources: &[Source<'s>],
        options: &Options,
        rules: Rules,
        surroundings: &dyn Surroundings,
        mut rename: Option<Rename>,
    ) -> Result<Program<'s>, Error> {
        if let Some(source) = (sources.iter()).find(|it| it.text().len() as u64 > Source::LARGEST) {
            return Err(Error::new(format!(
                "{} is larger than the limit of 1 GiB",
                source.name()
            )));
        }
        let mut program = Program {
            sources: Vec::with_capacity(sources.len()),
            declared: Declarations::new(rules),
        };
        for source in sources {
            program.add(source.clone(), options.debug_il, surroundings, &mut rename);
        }
        if let Some(text) = program.declared.registration() {
            program.add(
                Source::new("<destructors>", text),
                false,
                surroundings,
                &mut None,
            );
        }
        program.declared.finish();
        if program.declared.log.has_errors() {
            program.check(surroundings)?;
        }
        Ok(program)
    }

    /// Declares one more file. With `debug_il`, its own lines are the positions unless it gives any.
    fn add(
        &mut self,
        source: Source<'s>,
        debug_il: bool,
        surroundings: &dyn Surroundings,
        rename: &mut Option<Rename>,
    ) {
        let (declared, text) = (&mut self.declared, source.text());
        let has_own_lines = debug_il && !text.is_empty() && !text::has_dbgloc(text);
        declared.begin_file(self.sources.len(), has_own_lines.then_some(source.name()));
        let (mut counted, mut line) = (0, 1);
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
                let (mut syntax, mut passed) = (Log::default(), 0);
                text::each_definition(text, &mut syntax, |definition, end| {
                    apply_names(definition);
                    declared.add(definition, &mut line_of, surroundings);
                    source.move_past(std::mem::replace(&mut passed, end)..end);
                });
                declared.log.put_after(syntax);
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
                let mut definitions = Cow::from(module.definitions(&mut declared.log));
                if is_renamed {
                    definitions.to_mut().iter_mut().for_each(apply_names);
                }
                if !is_first {
                    declared.declare_locals(&definitions);
                }
                for definition in definitions.iter() {
                    declared.add_copy(definition, &mut line_of, surroundings);
                }
            }
        });
        if !is_first {
            source.move_past(0..text.len());
        }
        self.sources.push(source);
    }

    /// Reads every body, and returns the warnings.
    pub fn check(&self, surroundings: &dyn Surroundings) -> Result<Vec<Diagnostic>, Error> {
        let (mut scratch, mut all) = (Scratch::default(), Log::default());
        for index in 0..self.declared.heads.len() {
            if !all.is_full() {
                all.merge(in_default_float_mode(|| self.read(index, &mut scratch, surroundings)).1);
            }
        }
        self.conclude(all)
    }

    /// The function at this place, unless its log has an error.
    pub fn read(
        &self,
        index: usize,
        scratch: &mut Scratch,
        surroundings: &dyn Surroundings,
    ) -> (Option<Function>, Log) {
        let (head, mut log) = (&self.declared.heads[index], Log::default());
        log.file = head.file;
        let mut func = match &self.sources[head.file].content {
            Content::Text(_) => text::body(
                self.sources[head.file].text(),
                head,
                &self.declared,
                surroundings,
                scratch,
                &mut log,
            ),
            Content::Built(module) => module.body(
                scratch.spare(),
                head,
                &self.declared,
                surroundings,
                &mut log,
            ),
        };
        let heads = &self.declared.heads;
        let before = index.checked_sub(1).map_or(0, |it| heads[it].body.end);
        self.sources[head.file].move_past(before..head.body.end);
        (func.symbol, func.signature, func.inlining) = (head.symbol, head.signature, head.inlining);
        ((!log.has_errors()).then_some(func), log)
    }

    /// The same program, with its own copy of the sources.
    pub fn into_static(self) -> Program<'static> {
        Program {
            sources: self.sources.iter().map(Source::to_static).collect(),
            declared: self.declared,
        }
    }

    /// The errors, or else the warnings, given those of the bodies.
    pub fn conclude(&self, mut log: Log) -> Result<Vec<Diagnostic>, Error> {
        log.merge(self.declared.log.clone());
        log.finish(|file, span| self.sources[file].excerpt(span))
    }
}
