//! The C functions for linkers, modules and engines. `qbers.h` documents each of them.
//!
//! [`enter`] turns an error or a panic into a report and a null or false result. [`given`] makes a
//! null argument an error.

use std::ffi::{CString, c_char, c_void};
use std::mem::take;

use super::files::{qbers_buffer, qbers_source, read};
use super::options::{qbers_options, switch};
use super::{ReportPlace, enter, free, given, non_null, slice, string};
use crate::jit::{Engine, Linker, Module};

type qbers_linker = Linker;
type qbers_module = Module;
type qbers_engine = Engine;
type qbers_resolver = unsafe extern "C" fn(data: *mut c_void, name: *const c_char) -> *const c_void;

#[unsafe(no_mangle)]
extern "C" fn qbers_linker_new() -> Box<qbers_linker> {
    Box::default()
}

#[unsafe(no_mangle)]
unsafe extern "C" fn qbers_linker_symbol(
    linker: Option<&mut qbers_linker>,
    name: *const c_char,
    address: *const c_void,
    report: ReportPlace,
) -> bool {
    enter(report, |_| {
        let linker = given(linker, "linker")?;
        // SAFETY: the caller gives a string.
        let name = unsafe { string(name, "name") }?;
        let address = non_null(address, "address")?;
        *linker = take(linker).symbol(name, address);
        Ok(true)
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn qbers_linker_resolver(
    linker: Option<&mut qbers_linker>,
    resolver: Option<qbers_resolver>,
    data: *mut c_void,
    report: ReportPlace,
) -> bool {
    enter(report, |_| {
        let linker = given(linker, "linker")?;
        let resolver = given(resolver, "resolver")?;
        // The closure must be `Send` and `Sync`, which a raw pointer is not.
        let data = data as usize;
        *linker = take(linker).resolver(move |name| {
            let name = CString::new(name).ok()?;
            // SAFETY: the caller lets any thread call `resolver` while the linker lives.
            let address = unsafe { resolver(data as _, name.as_ptr()) };
            (!address.is_null()).then_some(address.cast())
        });
        Ok(true)
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn qbers_linker_library(
    linker: Option<&mut qbers_linker>,
    path: *const c_char,
    report: ReportPlace,
) -> bool {
    enter(report, |_| {
        let linker = given(linker, "linker")?;
        // The linker is cloned so that it is unchanged if the library cannot be loaded.
        // SAFETY: the caller gives a string, and trusts the library.
        *linker = unsafe { linker.clone().library(string(path, "path")?) }?;
        Ok(true)
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn qbers_linker_set(
    linker: Option<&mut qbers_linker>,
    name: *const c_char,
    value: *const c_char,
    report: ReportPlace,
) -> bool {
    enter(report, |_| {
        // SAFETY: the caller gives a string.
        let name = unsafe { string(name, "name") }?;
        // SAFETY: the caller gives a string.
        let value = unsafe { string(value, "value") }?;
        let set = match name {
            "process-symbols" => Linker::process_symbols,
            "unwinding" => Linker::unwinding,
            "gdb" => Linker::gdb,
            "perf-map" => Linker::perf_map,
            _ => return Err(format!("unknown option `{name}`").into()),
        };
        let linker = given(linker, "linker")?;
        let is_on = switch(value)?;
        *linker = set(take(linker), is_on);
        Ok(true)
    })
}

#[unsafe(no_mangle)]
extern "C" fn qbers_linker_free(linker: Option<Box<qbers_linker>>) {
    free(linker);
}

#[unsafe(no_mangle)]
unsafe extern "C" fn qbers_module_compile(
    linker: Option<&qbers_linker>,
    sources: *const qbers_source,
    count: usize,
    options: Option<&qbers_options>,
    report: ReportPlace,
) -> Option<Box<qbers_module>> {
    enter(report, |remarks| {
        let linker = given(linker, "linker")?;
        // SAFETY: the caller gives `count` sources.
        let sources = unsafe { read(sources, count) }?;
        let options = given(options, "options")?;
        let module = linker.compile(&sources, options).module()?;
        remarks.add(module.warnings());
        Ok(Some(Box::new(module)))
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn qbers_module_load(
    linker: Option<&qbers_linker>,
    object: *const c_char,
    length: usize,
    report: ReportPlace,
) -> Option<Box<qbers_module>> {
    enter(report, |_| {
        // SAFETY: the caller gives `length` bytes at `object`.
        let object = unsafe { slice(object.cast(), length, "object") }?;
        let module = given(linker, "linker")?.load(object).module()?;
        Ok(Some(Box::new(module)))
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn qbers_module_lookup(
    module: Option<&qbers_module>,
    name: *const c_char,
    report: ReportPlace,
) -> *mut c_void {
    // SAFETY: the caller gives a string, and trusts the IL.
    enter(report, |_| unsafe {
        let module = given(module, "module")?;
        Ok(module.address(string(name, "name")?)?.cast())
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn qbers_module_disassemble(
    module: Option<&qbers_module>,
    name: *const c_char,
    report: ReportPlace,
) -> Option<Box<qbers_buffer>> {
    enter(report, |_| {
        // SAFETY: the caller gives a string.
        let listing = given(module, "module")?.disassemble(unsafe { string(name, "name") }?)?;
        Ok(Some(Box::new(listing.into_bytes())))
    })
}

#[unsafe(no_mangle)]
extern "C" fn qbers_module_optimise(module: Option<&qbers_module>, report: ReportPlace) -> bool {
    enter(report, |_| {
        given(module, "module")?.optimise().wait()?;
        Ok(true)
    })
}

#[unsafe(no_mangle)]
extern "C" fn qbers_module_profile(
    module: Option<&qbers_module>,
    report: ReportPlace,
) -> Option<Box<qbers_buffer>> {
    enter(report, |_| {
        Ok(Some(Box::new(
            given(module, "module")?.profile().to_bytes(),
        )))
    })
}

#[unsafe(no_mangle)]
extern "C" fn qbers_engine_profile(
    engine: Option<&qbers_engine>,
    report: ReportPlace,
) -> Option<Box<qbers_buffer>> {
    enter(report, |_| {
        Ok(Some(Box::new(
            given(engine, "engine")?.profile().to_bytes(),
        )))
    })
}

#[unsafe(no_mangle)]
extern "C" fn qbers_module_free(module: Option<Box<qbers_module>>) {
    free(module);
}

#[unsafe(no_mangle)]
extern "C" fn qbers_engine_new(
    linker: Option<&qbers_linker>,
    options: Option<&qbers_options>,
    report: ReportPlace,
) -> Option<Box<qbers_engine>> {
    enter(report, |_| {
        let linker = given(linker, "linker")?.clone();
        let options = given(options, "options")?.clone();
        Ok(Some(Box::new(Engine::new(linker, options))))
    })
}

#[unsafe(no_mangle)]
extern "C" fn qbers_engine_set_options(
    engine: Option<&qbers_engine>,
    options: Option<&qbers_options>,
    report: ReportPlace,
) -> bool {
    enter(report, |_| {
        given(engine, "engine")?.set_options(given(options, "options")?.clone());
        Ok(true)
    })
}

#[unsafe(no_mangle)]
extern "C" fn qbers_engine_set_linker(
    engine: Option<&qbers_engine>,
    linker: Option<&qbers_linker>,
    report: ReportPlace,
) -> bool {
    enter(report, |_| {
        given(engine, "engine")?.set_linker(given(linker, "linker")?.clone());
        Ok(true)
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn qbers_engine_declare(
    engine: Option<&qbers_engine>,
    name: *const c_char,
    report: ReportPlace,
) -> bool {
    enter(report, |_| {
        // SAFETY: the caller gives a string.
        given(engine, "engine")?.declare(unsafe { string(name, "name") }?)?;
        Ok(true)
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn qbers_engine_add(
    engine: Option<&qbers_engine>,
    sources: *const qbers_source,
    count: usize,
    report: ReportPlace,
) -> bool {
    enter(report, |remarks| {
        // SAFETY: the caller gives `count` sources, and trusts the IL.
        remarks.add(&unsafe { given(engine, "engine")?.add(&read(sources, count)?) }?);
        Ok(true)
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn qbers_engine_lookup(
    engine: Option<&qbers_engine>,
    name: *const c_char,
    report: ReportPlace,
) -> *mut c_void {
    enter(report, |_| {
        // SAFETY: the caller gives a string.
        let name = unsafe { string(name, "name") }?;
        Ok(given(engine, "engine")?.address(name)?.cast())
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn qbers_engine_disassemble(
    engine: Option<&qbers_engine>,
    name: *const c_char,
    report: ReportPlace,
) -> Option<Box<qbers_buffer>> {
    enter(report, |_| {
        // SAFETY: the caller gives a string.
        let listing = given(engine, "engine")?.disassemble(unsafe { string(name, "name") }?)?;
        Ok(Some(Box::new(listing.into_bytes())))
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn qbers_engine_remove(
    engine: Option<&qbers_engine>,
    name: *const c_char,
    report: ReportPlace,
) -> bool {
    enter(report, |_| {
        // SAFETY: the caller gives a string.
        given(engine, "engine")?.remove(unsafe { string(name, "name") }?)?;
        Ok(true)
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn qbers_engine_collect(
    engine: Option<&qbers_engine>,
    report: ReportPlace,
) -> bool {
    enter(report, |_| {
        // SAFETY: `qbers.h` requires that the caller no longer runs or uses what this frees.
        unsafe { given(engine, "engine")?.collect() };
        Ok(true)
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn qbers_engine_collect_except(
    engine: Option<&qbers_engine>,
    in_use: *const *const c_void,
    count: usize,
    report: ReportPlace,
) -> bool {
    // SAFETY: the caller gives `count` addresses, and no longer runs or uses what this frees.
    enter(report, |_| unsafe {
        let in_use = match count {
            0 => &[],
            _ => slice(in_use.cast(), count, "in_use")?,
        };
        given(engine, "engine")?.collect_except(in_use);
        Ok(true)
    })
}

#[unsafe(no_mangle)]
extern "C" fn qbers_engine_optimise(engine: Option<&qbers_engine>, report: ReportPlace) -> bool {
    enter(report, |_| {
        given(engine, "engine")?.optimise().wait()?;
        Ok(true)
    })
}

#[unsafe(no_mangle)]
extern "C" fn qbers_engine_free(engine: Option<Box<qbers_engine>>) {
    free(engine);
}
