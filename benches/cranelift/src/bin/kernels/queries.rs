//! Scans that the query engine's example compiles, and the same loops for Cranelift.

#[path = "../../../../../examples/query_engine/compiler.rs"]
mod compiler;

pub use compiler::Compiler;

/// Each has `v7` for the price and `v8` for the count, and leaves its term in `v20` and its filter in `v21`.
pub const QUERIES: &[(&str, &str)] = &[
    (
        "sum price where count < 100",
        "v20 -> v7; v21 = icmp slt v8, v92",
    ),
    (
        "sum 1 where price > count",
        "v20 -> v91; v21 = icmp sgt v7, v8",
    ),
    (
        "sum price * count where count < 100",
        "v20 = imul v7, v8; v21 = icmp slt v8, v92",
    ),
];

pub fn clif(body: &str) -> String {
    let text = format!(
        "function u0:0(i64, i64) -> i64 system_v {{
        block0(v0: i64, v1: i64):; v2 = iconst.i64 0; v91 = iconst.i64 1; v92 = iconst.i64 100; v93 = iconst.i64 2
        v30 = load.i64 notrap aligned v0; v31 = load.i64 notrap aligned v0+8
        brif v1, block1(v2, v2), block2(v2)
        block1(v3: i64, v4: i64):; v5 = ishl v3, v93; v32 = iadd v30, v5; v33 = iadd v31, v5
        v7 = sload32 notrap aligned v32; v8 = sload32 notrap aligned v33
        {body}
        v22 = select v21, v20, v2; v10 = iadd v4, v22
        v11 = iadd v3, v91; v12 = icmp ult v11, v1; brif v12, block1(v11, v10), block2(v10)
        block2(v13: i64):; return v13; }}"
    );
    text.replace(';', "\n")
}
