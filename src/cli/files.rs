//! Reading the input and writing the output.

use std::fs;
use std::io::{self, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use qbers::Source;

use super::Failure;

/// The name of standard input and of standard output.
pub fn standard_stream() -> &'static Path {
    Path::new("-")
}

pub fn read_all(paths: &[PathBuf]) -> Result<Vec<Source<'static>>, Failure> {
    if paths.is_empty() {
        return Ok(vec![read(standard_stream())?]);
    }
    paths.iter().map(|path| read(path)).collect()
}

fn read(path: &Path) -> Result<Source<'static>, Failure> {
    let (name, text) = if path == standard_stream() {
        let mut text = Vec::new();
        (
            "<stdin>".into(),
            io::stdin().read_to_end(&mut text).map(|_| text),
        )
    } else {
        (path.to_string_lossy(), fs::read(path))
    };
    match text {
        Ok(text) => Ok(Source::new(name.into_owned(), text)),
        Err(error) => Err(Failure::Message(format!("cannot open '{name}': {error}"))),
    }
}

pub fn write(path: &Path, bytes: &[u8]) -> Result<(), Failure> {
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

/// Replaces a regular file in one step, so that nobody sees half of it.
fn write_file(path: &Path, bytes: &[u8]) -> io::Result<()> {
    // These stand for a file that is open already, whatever its kind.
    let is_descriptor = ["/dev/stdout", "/dev/stderr", "/dev/fd", "/proc"]
        .iter()
        .any(|prefix| path.starts_with(prefix));
    match fs::metadata(path) {
        Ok(old) if old.is_file() && !is_descriptor => replace(&path.canonicalize()?, bytes),
        Err(_) if !path.is_symlink() => replace(path, bytes),
        _ => fs::write(path, bytes),
    }
}

fn replace(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let mut file = tempfile::Builder::new()
        .permissions(fs::Permissions::from_mode(0o666))
        .tempfile_in(path.parent().unwrap_or(path))
        // The temporary file's name would only confuse.
        .map_err(|error| error.kind())?;
    file.as_file_mut().write_all(bytes)?;
    file.persist(path)?;
    Ok(())
}
