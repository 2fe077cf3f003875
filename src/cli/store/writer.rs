//! Writes an export. A file is written under a temporary name and then renamed, so a failure never replaces a backup.

use std::{
    fs::{self, File},
    io::{self, IsTerminal, Write},
    os::{fd::AsFd, unix::fs::OpenOptionsExt},
    path::{Path, PathBuf},
};

use crate::cli::{CliError, Result};

pub struct ExportWriter {
    file: File,
    name: String,
    /// The temporary path and the final path, unless the export goes to a stream.
    rename: Option<(PathBuf, PathBuf)>,
}

impl ExportWriter {
    pub fn open(path: Option<&Path>) -> Result<Self> {
        let path = path.filter(|&path| path != "-");
        let name = path.map_or("standard output".into(), |path| path.display().to_string());
        let mut rename = None;
        let file = match path {
            None if io::stdout().is_terminal() => {
                return Err(CliError::Usage("name a file for the export, or redirect it".into()));
            }
            None => io::stdout().as_fd().try_clone_to_owned().map(File::from),
            Some(path) if is_stream(path) => File::create(path),
            Some(path) => {
                let path = resolve_symlinks(path);
                let temporary = path.with_added_extension(format!("{:08x}.partial", fastrand::u32(..)));
                let file = File::options().write(true).create_new(true).mode(0o600).open(&temporary);
                rename = Some((temporary, path));
                file
            }
        };
        Ok(Self { file: file.map_err(|error| write_error(&name, &error))?, name, rename })
    }

    pub fn write(&mut self, bytes: &[u8]) -> Result {
        self.file.write_all(bytes).map_err(|error| write_error(&self.name, &error))
    }

    pub fn finish(self) -> Result {
        let Some((temporary, path)) = &self.rename else { return Ok(()) };
        let publish = || {
            self.file.sync_all()?;
            fs::rename(temporary, path)?;
            File::open(path.canonicalize()?.parent().unwrap_or(path))?.sync_all()
        };
        publish().map_err(|error| write_error(&self.name, &error))
    }
}

impl Drop for ExportWriter {
    fn drop(&mut self) {
        if let Some((temporary, _)) = &self.rename {
            fs::remove_file(temporary).ok();
        }
    }
}

/// A rename must not replace a pipe, a device, or a file that the shell has opened, as the one behind `/dev/stdout`.
fn is_stream(path: &Path) -> bool {
    let is_special = |path: &Path| path.starts_with("/proc") || path.starts_with("/dev/fd");
    path.metadata().is_ok_and(|found| !found.is_file()) || symlink_chain(path).any(|step| is_special(&step))
}

/// Unlike `canonicalize`, this works for a file that does not exist yet.
fn resolve_symlinks(path: &Path) -> PathBuf {
    symlink_chain(path).last().unwrap_or_default()
}

/// Yields `path`, and then the target of each symbolic link in turn.
fn symlink_chain(path: &Path) -> impl Iterator<Item = PathBuf> {
    const MAX_LINKS: usize = 40;
    std::iter::successors(Some(path.to_owned()), |link| Some(link.parent()?.join(link.read_link().ok()?)))
        .take(MAX_LINKS)
}

fn write_error(name: &str, error: &io::Error) -> CliError {
    CliError::Other(format!("cannot write the export to {name}: {error}"))
}
