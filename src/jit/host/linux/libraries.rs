//! Finds names in shared libraries, in the order that they would have in a linked program.
//!
//! There, preloaded libraries come first, then those that were named, then the C library. Here the
//! process has the C library already, and `dlsym` also looks in whatever a library depends on. So
//! each answer is checked against the object that it lies in.

use std::ffi::{CStr, CString, c_int, c_void};

use crate::jit::host::Export;

/// Memory passes between the C library and the program, so these stay the process's own.
const ALLOCATOR: &str = "malloc calloc realloc reallocarray free memalign aligned_alloc \
    posix_memalign valloc pvalloc malloc_usable_size";

/// A handle from `dlopen`. Libraries are never unloaded.
#[derive(Clone, Debug)]
pub struct Library {
    handle: usize,
    path: CString,
    base: usize,
}

/// The loaded object that an address lies in.
pub struct Owner {
    base: usize,
    /// Empty for the executable.
    pub path: &'static [u8],
    export: Export,
}

impl Library {
    /// Its undefined names may be those of `earlier` libraries.
    ///
    /// # Safety
    /// Runs the library's constructors.
    pub unsafe fn open(path: &[u8], earlier: &[Library]) -> Result<Library, String> {
        let path = CString::new(path).map_err(|error| error.to_string())?;
        // SAFETY: the paths are C strings, and so is what `dlerror` returns after a failure. A link
        // map starts with the object's base.
        unsafe {
            for library in earlier {
                libc::dlopen(library.path.as_ptr(), libc::RTLD_NOW | libc::RTLD_GLOBAL);
            }
            let handle = libc::dlopen(path.as_ptr(), libc::RTLD_NOW);
            if handle.is_null() {
                let cause = CStr::from_ptr(libc::dlerror()).to_string_lossy().into();
                libc::dlerror();
                return Err(cause);
            }
            let mut map = std::ptr::null::<usize>();
            libc::dlinfo(handle, libc::RTLD_DI_LINKMAP, (&raw mut map).cast());
            Ok(Library {
                handle: handle as usize,
                path,
                base: *map,
            })
        }
    }
}

/// `name` may end in `@VERSION`.
fn search(handle: usize, name: &[u8]) -> Option<Owner> {
    let mut parts = name.split(|&byte| byte == b'@').filter(|it| !it.is_empty());
    let name = CString::new(parts.next()?).ok()?;
    let version = parts.next().map(CString::new).transpose().ok()?;
    // SAFETY: the handle is never closed.
    let address = unsafe {
        match version {
            Some(version) => libc::dlvsym(handle as _, name.as_ptr(), version.as_ptr()),
            None => libc::dlsym(handle as _, name.as_ptr()),
        }
    };
    if address.is_null() {
        // SAFETY: this forgets the failure, which the program would take for its own.
        unsafe { libc::dlerror() };
        return None;
    }
    Some(owner(address as usize))
}

pub fn owner(address: usize) -> Owner {
    unsafe extern "C" fn visit(
        info: *mut libc::dl_phdr_info,
        _: usize,
        found: *mut c_void,
    ) -> c_int {
        // SAFETY: the dynamic linker describes a loaded object, and `found` is the owner below.
        let (info, found) = unsafe { (&*info, &mut *found.cast::<(usize, Owner)>()) };
        // SAFETY: as above.
        let segments =
            unsafe { std::slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into()) };
        let (address, base) = (found.0, info.dlpi_addr as usize);
        let export = segments.iter().find_map(|segment| {
            let offset = |start| {
                Some(address.wrapping_sub(start)).filter(|&it| it < segment.p_memsz as usize)
            };
            match segment.p_type {
                libc::PT_LOAD => {
                    offset(base + segment.p_vaddr as usize).map(|_| Export::Fixed(address))
                }
                libc::PT_TLS => offset(info.dlpi_tls_data as usize)
                    .map(|it| Export::Thread([info.dlpi_tls_modid, it])),
                _ => None,
            }
        });
        let Some(export) = export else { return 0 };
        // SAFETY: the name lasts while the object is loaded, as it must be for its symbol to be used.
        let path = unsafe { CStr::from_ptr(info.dlpi_name) }.to_bytes();
        found.1 = Owner { base, path, export };
        1
    }
    let unknown = Owner {
        base: usize::MAX,
        path: b"?",
        export: Export::Fixed(address),
    };
    let mut found = (address, unknown);
    let _system = super::hold_system();
    // SAFETY: `visit` takes just this pair.
    unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut found).cast()) };
    found.1
}

fn is_preloaded(owner: &Owner) -> bool {
    let file = |path: &'_ [u8]| path.rsplit(|&byte| byte == b'/').next().map(<[u8]>::to_vec);
    let listed = std::env::var_os("LD_PRELOAD").unwrap_or_default();
    let mut listed = listed.as_encoded_bytes().split(|byte| b": ".contains(byte));
    listed.any(|it| !it.is_empty() && file(it) == file(owner.path))
}

/// The definition that one of `libraries` itself has.
pub fn find_in_libraries(libraries: &[Library], name: &[u8]) -> Option<Export> {
    let own = |it: &Library| search(it.handle, name).filter(|found| found.base == it.base);
    let found = libraries.iter().find_map(own)?;
    let is_allocator = ALLOCATOR.split(' ').any(|it| it.as_bytes() == name);
    let ahead =
        search(libc::RTLD_DEFAULT as usize, name).filter(|it| is_allocator || is_preloaded(it));
    Some(ahead.unwrap_or(found).export)
}

/// Searches everything that the process has loaded.
pub fn find_in_process(name: &[u8]) -> Option<Export> {
    Some(search(libc::RTLD_DEFAULT as usize, name)?.export)
}

/// Loads and searches the maths library, which a Rust program may not have linked.
pub fn find_in_maths(name: &[u8]) -> Option<Export> {
    // SAFETY: the system's maths library is safe to load.
    let maths = unsafe { Library::open(b"libm.so.6", &[]) }.ok()?;
    Some(search(maths.handle, name)?.export)
}

/// Keeps `dlclose` from unloading this library, whose handlers and thread outlast the host's use of it.
pub fn stay_loaded() {
    let path = owner(stay_loaded as *const () as usize).path;
    if !path.is_empty()
        && let Ok(path) = CString::new(path)
    {
        let flags = libc::RTLD_LAZY | libc::RTLD_NOLOAD | libc::RTLD_NODELETE;
        // SAFETY: the path is a C string, and nothing new is loaded.
        unsafe { libc::dlopen(path.as_ptr(), flags) };
    }
}

/// In what `libraries` depend on.
pub fn find_behind_libraries(libraries: &[Library], name: &[u8]) -> Option<Export> {
    libraries
        .iter()
        .find_map(|it| Some(search(it.handle, name)?.export))
}

pub fn thread_address(descriptor: &[usize; 2]) -> usize {
    unsafe extern "C" {
        fn __tls_get_addr(descriptor: &[usize; 2]) -> usize;
    }
    // SAFETY: the dynamic linker gave both words, for a library that stays loaded.
    unsafe { __tls_get_addr(descriptor) }
}
