//! What the assembly text of all formats shares. The target has printed each function's instructions.

use std::fmt::Arguments;
use std::io::Write;

use crate::base::Id;
use crate::image::{self, Data, Datum, Image, Symbol};

/// The most bytes of data on one line.
const BYTES_PER_LINE: usize = 64;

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

    pub fn source_files(&mut self) {
        let debug = &self.image.debug;
        for file in debug.files.ids() {
            self.format(format_args!(".file {} ", file.index() + 1));
            self.string(debug.file_name(file)).text("\n");
        }
    }

    /// Declares a symbol's alias, and tells whether it has one.
    pub fn alias(&mut self, symbol: Symbol) -> bool {
        let names = self.image.names();
        let has_alias = names.has_alias(symbol);
        if has_alias {
            self.text(".weakref ").text(&names.alias(symbol));
            self.text(", ").name(symbol).text("\n");
        }
        has_alias
    }

    pub fn align(&mut self, bytes: u64) {
        self.format(format_args!("\n.balign {bytes}\n"));
    }

    pub fn items(&mut self, data: &Data) {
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

    pub fn zeros(&mut self, count: u64) {
        // GNU as warns of an empty run.
        if count > 0 {
            self.format(format_args!("\t.zero {count}\n"));
        }
    }

    /// Ends a line that reserves zeros, in Mach-O or COFF. A common of no size would be an import.
    pub fn extent(&mut self, data: &Data) {
        let (size, power) = (data.size.max(1), data.align.ilog2());
        self.format(format_args!(", {size}, {power}\n"));
    }

    /// A line of a directive and a symbol.
    pub fn declare(&mut self, directive: &str, symbol: Symbol) {
        self.text(directive).text(" ").name(symbol).text("\n");
    }

    pub fn name(&mut self, symbol: Symbol) -> &mut Self {
        image::write_full_name(&mut self.out, &self.image.names().linked(symbol));
        self
    }

    /// The symbol as an expression holds it.
    pub fn reference(&mut self, symbol: Symbol) -> &mut Self {
        self.image.names().write_reference(&mut self.out, symbol);
        self
    }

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
