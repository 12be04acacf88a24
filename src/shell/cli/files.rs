//! Reading the input and writing the output.

use std::fs::{self, File};
use std::io::{self, Read, Seek, Write};
use std::path::{Path, PathBuf};

use qbers::Source;
use same_file::Handle;

use super::Failure;
use crate::replace::{Durability, replace};

/// As many links as Linux follows.
const MOST_LINKS: usize = 40;
/// Mapping a smaller file saves nothing.
const SMALLEST_MAPPED: u64 = 1 << 18;

/// The name of standard input and of standard output.
pub fn standard_stream() -> &'static Path {
    Path::new("-")
}

fn inputs(paths: &[PathBuf]) -> impl Iterator<Item = &Path> {
    let default = paths.is_empty().then(standard_stream);
    paths.iter().map(PathBuf::as_path).chain(default)
}

pub fn read_all(paths: &[PathBuf]) -> Result<Vec<Source<'static>>, Failure> {
    inputs(paths).map(read).collect()
}

fn read(path: &Path) -> Result<Source<'static>, Failure> {
    let (name, file) = if path == standard_stream() {
        let stdin = cfg_select! {
            windows => std::os::windows::io::AsHandle::as_handle(&io::stdin()).try_clone_to_owned(),
            _ => std::os::fd::AsFd::as_fd(&io::stdin()).try_clone_to_owned(),
        };
        ("<stdin>".into(), stdin.map(File::from))
    } else {
        (path.to_string_lossy(), File::open(path))
    };
    (file.and_then(|it| read_within_limit(name.to_string(), it)))
        .map_err(|error| Failure::Message(format!("cannot open '{name}': {error}")))
}

/// A stream has no size to look at first, and on Windows no metadata.
/// The library refuses its one byte too many.
fn read_within_limit(name: String, mut file: File) -> io::Result<Source<'static>> {
    let (size, mut text) = (file.metadata().map_or(0, |it| it.len()), Vec::new());
    if size > Source::LARGEST {
        return Err(io::Error::other("it is larger than the limit of 1 GiB"));
    } else if size >= SMALLEST_MAPPED && file.stream_position()? == 0 {
        // SAFETY: the command never writes an input, and its manual asks the same of others.
        return unsafe { Source::mapped(name, &file) };
    }
    text.try_reserve_exact(size as usize)?;
    file.take(Source::LARGEST + 1).read_to_end(&mut text)?;
    Ok(Source::new(name, text))
}

/// Refuses an output that is one of the inputs, under whatever name.
pub fn keep_apart(paths: &[PathBuf], output: &Path) -> Result<(), Failure> {
    let identify = |path: &Path, stream: fn() -> io::Result<Handle>| {
        let handle = match path == standard_stream() {
            true => stream().ok()?,
            // Opening a named pipe would wait for its other end.
            false => path.is_file().then(|| Handle::from_path(path).ok())??,
        };
        handle
            .as_file()
            .metadata()
            .ok()?
            .is_file()
            .then_some(handle)
    };
    let written = identify(output, Handle::stdout);
    if written.is_some() && inputs(paths).any(|it| identify(it, Handle::stdin) == written) {
        let name = output.display();
        return Err(Failure::Message(format!(
            "cannot write '{name}': it is an input"
        )));
    }
    Ok(())
}

pub fn write(path: &Path, bytes: &[u8]) -> Result<(), Failure> {
    // SAFETY: an ignored signal runs no code. A closed pipe is then an error like any other.
    #[cfg(unix)]
    unsafe {
        libc::signal(libc::SIGPIPE, libc::SIG_IGN)
    };
    let result = if path == standard_stream() {
        let mut out = io::stdout().lock();
        out.write_all(bytes).and_then(|()| out.flush())
    } else {
        write_file(path, bytes)
    };
    result.map_err(|error| match error.kind() {
        io::ErrorKind::BrokenPipe => Failure::Quiet,
        _ => Failure::Message(format!("cannot write '{}': {error}", path.display())),
    })
}

/// Replaces the regular file that a path leads to, and writes anything else in place.
fn write_file(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let follow = |link: &PathBuf| Some(link.parent()?.join(link.read_link().ok()?));
    let chain: Vec<_> = (std::iter::successors(Some(path.to_owned()), follow))
        .take(MOST_LINKS)
        .collect();
    // These stand for a file that is open already, whatever its kind.
    let is_descriptor = |it: &PathBuf| it.starts_with("/dev/fd") || it.starts_with("/proc");
    let end = &chain[chain.len() - 1];
    if chain.iter().any(is_descriptor) || end.symlink_metadata().is_ok_and(|it| !it.is_file()) {
        return fs::write(path, bytes);
    }
    replace(end, bytes, Durability::Cached)
}
