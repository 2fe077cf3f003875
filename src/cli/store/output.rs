//! Where an export goes. A file gets its name only once it is whole, so a failure never replaces a good backup.

use std::{
    fs::{self, File},
    io::{self, IsTerminal, Write},
    os::{fd::AsFd, unix::fs::OpenOptionsExt},
    path::{Path, PathBuf},
};

use crate::cli::{Failure, Result};

pub struct Output {
    file: File,
    name: String,
    /// The name while it is written, and afterwards.
    renaming: Option<(PathBuf, PathBuf)>,
}

impl Output {
    pub fn open(path: Option<&Path>) -> Result<Self> {
        let path = path.filter(|&path| path != "-");
        let name = path.map_or("standard output".into(), |path| path.display().to_string());
        let mut renaming = None;
        let file = match path {
            None if io::stdout().is_terminal() => {
                return Err(Failure::Usage("name a file for the export, or redirect it".into()));
            }
            None => io::stdout().as_fd().try_clone_to_owned().map(File::from),
            Some(path) if is_stream(path) => File::create(path),
            Some(path) => {
                let path = &behind_links(path);
                let draft = path.with_added_extension(format!("{:08x}.partial", fastrand::u32(..)));
                File::options()
                    .write(true)
                    .create_new(true)
                    .mode(0o600)
                    .open(&renaming.insert((draft, path.to_owned())).0)
            }
        };
        Ok(Self { file: file.map_err(|error| unwritable(&name, &error))?, name, renaming })
    }

    pub fn write(&mut self, bytes: &[u8]) -> Result {
        self.file.write_all(bytes).map_err(|error| unwritable(&self.name, &error))
    }

    pub fn finish(self) -> Result {
        let Some((draft, path)) = &self.renaming else { return Ok(()) };
        let publish = || {
            self.file.sync_all()?;
            fs::rename(draft, path)?;
            File::open(path.canonicalize()?.parent().unwrap_or(path))?.sync_all()
        };
        publish().map_err(|error| unwritable(&self.name, &error))
    }
}

impl Drop for Output {
    fn drop(&mut self) {
        if let Some((draft, _)) = &self.renaming {
            fs::remove_file(draft).ok();
        }
    }
}

/// A pipe or a device must stay what it is, and so must a file that the shell has opened, as behind `/dev/stdout`.
fn is_stream(path: &Path) -> bool {
    let is_special = |path: &Path| path.starts_with("/proc") || path.starts_with("/dev/fd");
    path.metadata().is_ok_and(|found| !found.is_file()) || links(path).any(|step| is_special(&step))
}

/// The file need not exist yet.
fn behind_links(path: &Path) -> PathBuf {
    links(path).last().unwrap_or_default()
}

/// `path`, and then each path that it leads to.
fn links(path: &Path) -> impl Iterator<Item = PathBuf> {
    const MOST_LINKS: usize = 40;
    std::iter::successors(Some(path.to_owned()), |link| Some(link.parent()?.join(link.read_link().ok()?)))
        .take(MOST_LINKS)
}

fn unwritable(name: &str, error: &io::Error) -> Failure {
    Failure::Other(format!("cannot write the export to {name}: {error}"))
}
