//! Reads the command's input files, and writes its output.

use std::fmt::Display;
use std::fs::{self, File};
use std::io::{self, Read, Seek, Write};
use std::path::{Path, PathBuf};

use qbers::{Profile, Source};
use same_file::Handle;

use super::Failure;
use crate::replace::{Durability, replace};

/// The most symbolic links to follow, which is as many as Linux does.
const MOST_LINKS: usize = 40;
/// A file of at least this size is mapped and not read. Mapping a smaller one saves nothing.
const SMALLEST_MAPPED: u64 = 1 << 18;

/// Returns the path that stands for standard input or standard output.
pub fn standard_stream() -> &'static Path {
    Path::new("-")
}

pub fn read_profile(path: &Path) -> Result<Profile, Failure> {
    let failure =
        |cause: &dyn Display| Failure::Message(format!("cannot use {}: {cause}", path.display()));
    let bytes = fs::read(path).map_err(|it| failure(&it))?;
    Profile::from_bytes(&bytes).map_err(|it| failure(&it.diagnostics()[0].message()))
}

/// Returns the paths to read. With no files, that is standard input.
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
    file.and_then(|file| read_within_limit(name.to_string(), file))
        .map_err(|error| Failure::Message(format!("cannot open '{name}': {error}")))
}

/// Reads or maps a file, unless it is too large. A stream's size is not known in advance, so up to
/// one byte more than the limit is read from it, and the library then refuses the source.
fn read_within_limit(name: String, mut file: File) -> io::Result<Source<'static>> {
    let size = file.metadata().map_or(0, |it| it.len());
    if size > Source::LARGEST {
        return Err(io::Error::other("it is larger than the limit of 1 GiB"));
    } else if size >= SMALLEST_MAPPED && file.stream_position()? == 0 {
        // SAFETY: the command never writes an input, and its manual asks the same of others.
        return unsafe { Source::mapped(name, &file) };
    }
    let mut text = Vec::new();
    text.try_reserve_exact(size as usize)?;
    file.take(Source::LARGEST + 1).read_to_end(&mut text)?;
    Ok(Source::new(name, text))
}

/// Refuses an output that is one of the inputs, under whatever name.
pub fn keep_apart(paths: &[PathBuf], profile: Option<&Path>, output: &Path) -> Result<(), Failure> {
    let identify = |path: &Path, stream: fn() -> io::Result<Handle>| {
        let handle = if path == standard_stream() {
            stream().ok()?
        } else if path.is_file() {
            Handle::from_path(path).ok()?
        } else {
            // Opening a named pipe would wait for its other end.
            return None;
        };
        let is_regular = handle.as_file().metadata().ok()?.is_file();
        is_regular.then_some(handle)
    };
    let written = identify(output, Handle::stdout);
    let mut read = inputs(paths).chain(profile);
    if written.is_some() && read.any(|it| identify(it, Handle::stdin) == written) {
        let message = format!("cannot write '{}': it is an input", output.display());
        return Err(Failure::Message(message));
    }
    Ok(())
}

/// Writes the output to a file, or to standard output.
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
    let chain = std::iter::successors(Some(path.to_owned()), follow);
    let chain: Vec<_> = chain.take(MOST_LINKS).collect();
    // Such a path stands for a file that is open already, and that must not be replaced.
    let is_descriptor = |it: &PathBuf| it.starts_with("/dev/fd") || it.starts_with("/proc");
    let end = &chain[chain.len() - 1];
    if chain.iter().any(is_descriptor) || end.symlink_metadata().is_ok_and(|it| !it.is_file()) {
        return fs::write(path, bytes);
    }
    replace(end, bytes, Durability::Cached)
}
