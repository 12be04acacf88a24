//! Makes a small image of a few compiled functions, so that they can be linked apart from their
//! module. The cost depends on those functions alone, and not on the size of the module.

use crate::arch::host::MACHINE;
use crate::base::{HashMap, IdVec};
use crate::image::{
    Binding, Code, DebugInfo, Format, Image, Reach, RelocTarget, Symbol, SymbolInfo, SymbolKind,
};
use crate::ir;

/// Returns an image whose first symbols are `functions`, in order, and a table that gives the
/// module's symbol for each symbol of that image.
///
/// References become imports, even those to `functions`, so taking a function's address gives its
/// forwarder: the stub whose address stays the same when the function is compiled again. The
/// exception is that, if `is_last_tier`, the functions call each other directly, unless the callee
/// can be redefined. Code of an earlier tier must not, since a long loop or a chain of tail calls
/// would then never reach the optimised code.
pub(super) fn excerpt(
    module: &ir::Module,
    mut functions: Vec<Code>,
    is_last_tier: bool,
) -> (Image, IdVec<Symbol, Symbol>) {
    let mut symbols = IdVec::<Symbol, _>::default();
    let mut originals = IdVec::<Symbol, _>::default();
    // Adds a symbol to the image, and returns its id, which is the same in both tables.
    let mut add = |original: Symbol, kind, binding| {
        let info = &module.symbols[original];
        symbols.push(SymbolInfo {
            kind,
            binding,
            thread_local: info.thread_local,
            ..SymbolInfo::import(&info.name)
        });
        originals.push(original)
    };
    let mut direct = HashMap::default();
    for code in &mut functions {
        let original = code.symbol;
        code.symbol = add(original, SymbolKind::Function, Binding::Local);
        if is_last_tier && module.symbols[original].is_final() {
            direct.insert(original, code.symbol);
        }
    }
    let debug = DebugInfo {
        files: module.debug.files.clone(),
        structs: module.debug.structs.clone(),
        globals: Vec::new(),
    };
    let mut imported = HashMap::default();
    for code in &mut functions {
        for reloc in &mut code.relocs {
            if let RelocTarget::Symbol(symbol) = &mut reloc.target {
                let import = || add(*symbol, SymbolKind::Import, Binding::Global);
                *symbol = match (reloc.kind.0, direct.get(symbol)) {
                    (Reach::Call | Reach::Jump, Some(&callee)) => callee,
                    _ => *imported.entry(*symbol).or_insert_with(import),
                };
            }
        }
    }
    let image = Image {
        machine: MACHINE,
        format: Format::Elf,
        symbols,
        sections: IdVec::default(),
        functions,
        data: Vec::new(),
        debug,
    };
    (image, originals)
}
