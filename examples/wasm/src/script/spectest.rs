//! The module `spectest`, which every script may import from.

use anyhow::Result;
use wasmparser::ValType::{F32, F64, I32, I64};
use wasmparser::{FuncType, GlobalType, MemoryType, RefType, TableType, ValType};

use crate::layout::Slot;
use crate::runtime::{Exports, External, Store};

pub fn exports(store: &mut Store) -> Result<Exports> {
    let mut exports = Exports::new();
    let printers: [(&str, &[ValType]); 7] = [
        ("print", &[]),
        ("print_i32", &[I32]),
        ("print_i64", &[I64]),
        ("print_f32", &[F32]),
        ("print_f64", &[F64]),
        ("print_i32_f32", &[I32, F32]),
        ("print_f64_f64", &[F64, F64]),
    ];
    for (name, parameters) in printers {
        // No assertion depends on what is printed, so these stay quiet.
        let ty = FuncType::new(parameters.iter().copied(), []);
        exports.insert(name.into(), store.function(&ty, |_| {})?);
    }
    let globals: [(&str, ValType, Slot); 4] = [
        ("global_i32", I32, 666),
        ("global_i64", I64, 666),
        ("global_f32", F32, 666.6f32.to_bits().into()),
        ("global_f64", F64, 666.6f64.to_bits().into()),
    ];
    for (name, content_type, value) in globals {
        let ty = GlobalType {
            content_type,
            mutable: false,
            shared: false,
        };
        exports.insert(name.into(), store.global(ty, value));
    }
    for (name, table64) in [("table", false), ("table64", true)] {
        let ty = TableType {
            element_type: RefType::FUNCREF,
            table64,
            initial: 10,
            maximum: Some(20),
            shared: false,
        };
        exports.insert(name.into(), External::Table(store.table(ty, 0)?));
    }
    let ty = MemoryType {
        memory64: false,
        shared: false,
        initial: 1,
        maximum: Some(2),
        page_size_log2: None,
    };
    exports.insert("memory".into(), External::Memory(store.memory(ty)?));
    Ok(exports)
}
