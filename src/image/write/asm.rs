//! The parts of assembly text that all formats share. The target has already printed each
//! function's instructions, so only directives and data are left.

use std::fmt::Arguments;
use std::io::Write;

use crate::base::Id;
use crate::image::{self, Binding, Contents, Data, Datum, Image, StackMaps, Symbol, Word};

/// The most bytes of data on one line.
const BYTES_PER_LINE: usize = 64;

/// Builds the assembly text of an image. Methods that write part of a line can be chained.
pub(super) struct Printer<'a> {
    pub image: &'a Image,
    out: Vec<u8>,
}

impl<'a> Printer<'a> {
    pub fn new(image: &'a Image) -> Printer<'a> {
        let code_size: usize = image.functions.iter().map(|code| code.body.len()).sum();
        Printer {
            image,
            out: Vec::with_capacity(code_size + 128 * image.symbols.len()),
        }
    }

    pub fn finish(self) -> Vec<u8> {
        self.out
    }

    /// Writes a `.file` directive for each source file.
    pub fn source_files(&mut self) {
        let debug = &self.image.debug;
        for file in debug.files.ids() {
            self.format(format_args!(".file {} ", file.index() + 1));
            self.string(debug.file_name(file)).text("\n");
        }
    }

    /// Declares a symbol's alias, if it has one, and returns whether it has.
    pub fn alias(&mut self, symbol: Symbol) -> bool {
        let names = self.image.names();
        let has_alias = names.has_alias(symbol);
        if has_alias {
            self.text(".weakref ").text(&names.alias(symbol));
            self.text(", ").name(symbol).text("\n");
        }
        has_alias
    }

    /// Writes the `.globl` or `.weak` directive that a symbol needs in ELF or COFF, if any.
    pub fn binding(&mut self, symbol: Symbol) {
        match self.image.symbols[symbol].binding {
            Binding::Global => self.declare(".globl", symbol),
            Binding::Weak => self.declare(".weak", symbol),
            Binding::Local | Binding::Common => {}
        }
    }

    pub fn align(&mut self, bytes: u64) {
        self.format(format_args!("\n.balign {bytes}\n"));
    }

    /// Writes the bytes of a data definition, in a section with these contents.
    pub fn data(&mut self, data: &Data, contents: Contents) {
        if contents == Contents::Zeros {
            return self.zeros(data.size);
        }
        for item in &data.items {
            match *item {
                Datum::Bytes(ref bytes) => {
                    for line in bytes.chunks(BYTES_PER_LINE) {
                        self.text("\t.ascii ").string(line).text("\n");
                    }
                }
                Datum::Zeros(count) => self.zeros(count),
                Datum::Address {
                    symbol,
                    offset,
                    width,
                } => {
                    self.text(["\t.byte ", "\t.short ", "\t.int ", "\t.quad "][width as usize]);
                    self.reference(symbol);
                    if offset != 0 {
                        self.format(format_args!("{offset:+}"));
                    }
                    self.text("\n");
                }
            }
        }
    }

    /// Writes the record of a function's stack maps.
    pub fn maps(&mut self, function: Symbol, maps: &StackMaps) {
        let names = self.image.names();
        let start = names.maps_label(function);
        let first = names.return_label(function, 0);
        self.format(format_args!("{start}:\n"));
        for word in maps.words() {
            let value = match word {
                Word::Number(number) => (number as i32).to_string(),
                Word::Distance => format!("{first}-{start}-{}", StackMaps::DISTANCE_OFFSET),
                Word::Return(call) => format!("{}-{first}", names.return_label(function, call)),
            };
            self.format(format_args!("\t.long {value}\n"));
        }
    }

    fn zeros(&mut self, count: u64) {
        // GNU as warns of an empty run.
        if count > 0 {
            self.format(format_args!("\t.zero {count}\n"));
        }
    }

    /// Ends a Mach-O or COFF directive that reserves zeros, with their size and the logarithm of
    /// their alignment. The size is at least one, since a common symbol of no size would be an
    /// import.
    pub fn extent(&mut self, data: &Data) {
        let size = data.size.max(1);
        let power = data.align.ilog2();
        self.format(format_args!(", {size}, {power}\n"));
    }

    /// Writes a line that applies a directive to a symbol.
    pub fn declare(&mut self, directive: &str, symbol: Symbol) {
        self.text(directive).text(" ").name(symbol).text("\n");
    }

    /// Writes a symbol as a label or a linkage directive spells it.
    pub fn name(&mut self, symbol: Symbol) -> &mut Self {
        image::write_full_name(&mut self.out, &self.image.names().linked(symbol));
        self
    }

    /// Writes a symbol as an expression spells it, which may be by its alias.
    pub fn reference(&mut self, symbol: Symbol) -> &mut Self {
        self.image.names().write_reference(&mut self.out, symbol);
        self
    }

    /// Writes a quoted string.
    pub fn string(&mut self, bytes: &[u8]) -> &mut Self {
        image::write_string(&mut self.out, bytes);
        self
    }

    pub fn text(&mut self, text: &str) -> &mut Self {
        self.bytes(text.as_bytes())
    }

    pub fn bytes(&mut self, bytes: &[u8]) -> &mut Self {
        self.out.extend_from_slice(bytes);
        self
    }

    pub fn format(&mut self, text: Arguments) {
        self.out.write_fmt(text).expect("a vector takes any write");
    }
}
