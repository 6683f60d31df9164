//! Finds a pod's network namespace by its address. This is all that needs `CAP_SYS_ADMIN`.

use crate::sock_diag::{self, Closes, Dumps};
use elasti_core::connections::Unwatched;
use rustix::{
    io::Errno,
    thread::{LinkNameSpaceType, move_into_link_name_space},
};
use std::{
    fs::{self, File},
    io,
    net::IpAddr,
    os::{fd::AsFd, unix::fs::MetadataExt},
    path::{Path, PathBuf},
};
use tokio::{
    runtime::Handle,
    sync::{Semaphore, oneshot},
};

/// The folder in which the container runtime mounts each pod's network namespace.
pub(crate) struct Namespaces {
    folder: PathBuf,
    /// Each search takes a thread, so they take turns.
    turn: Semaphore,
}

/// The netlink sockets in one pod's namespace.
pub(crate) struct Opened {
    pub(crate) mount: Mount,
    pub(crate) dumps: Dumps,
    pub(crate) closes: Closes,
}

/// Where a namespace was found.
pub(crate) struct Mount {
    path: PathBuf,
    inode: u64,
}

impl Mount {
    /// Whether the runtime still has it. It makes a new one if it restarts the pod's sandbox.
    pub(crate) fn exists(&self) -> bool {
        fs::metadata(&self.path).is_ok_and(|found| found.ino() == self.inode)
    }
}

impl Namespaces {
    pub(crate) fn new(folder: PathBuf) -> Self {
        Self {
            folder,
            turn: Semaphore::new(1),
        }
    }

    /// Opens the one that has one of these addresses.
    pub(crate) async fn open(&self, addresses: &[IpAddr]) -> Result<Opened, Unwatched> {
        let _turn = self.turn.acquire().await;
        let (folder, addresses) = (self.folder.clone(), addresses.to_vec());
        let (sender, outcome) = oneshot::channel();
        let runtime = Handle::current();
        // A thread stays in the last namespace that it has entered, so it must not be a pool's.
        let search = move || {
            let _in_runtime = runtime.enter();
            let _ = sender.send(search(&folder, &addresses));
        };
        let spawned = std::thread::Builder::new().spawn(search);
        spawned.map_err(|error| failed("start a thread", &error))?;
        outcome.await.unwrap_or(Err(Unwatched::NoNamespace))
    }
}

fn search(folder: &Path, addresses: &[IpAddr]) -> Result<Opened, Unwatched> {
    let list = format!("list {}", folder.display());
    let entries = fs::read_dir(folder).map_err(|error| failed(&list, &error))?;
    let mut found: Option<Opened> = None;
    for entry in entries.flatten() {
        let Some(mount) = enter(entry.path())? else {
            continue;
        };
        let interfaces =
            if_addrs::get_if_addrs().map_err(|error| failed("read addresses", &error))?;
        let is_match = interfaces
            .iter()
            .any(|interface| addresses.contains(&interface.ip()));
        match &found {
            _ if !is_match => {}
            Some(first) if first.mount.inode == mount.inode => {}
            // A pod that may set its own addresses must not be taken for its neighbour.
            Some(_) => return Err(Unwatched::SeveralNamespaces),
            None => {
                let (dumps, closes) =
                    sock_diag::open().map_err(|error| failed("open a netlink socket", &error))?;
                found = Some(Opened {
                    mount,
                    dumps,
                    closes,
                });
            }
        }
    }
    found.ok_or(Unwatched::NoNamespace)
}

/// Moves this thread into a namespace. A file that is being mounted or removed is none.
fn enter(path: PathBuf) -> Result<Option<Mount>, Unwatched> {
    let opened = File::open(&path).and_then(|file| Ok((file.metadata()?.ino(), file)));
    let Ok((inode, file)) = opened else {
        return Ok(None);
    };
    match move_into_link_name_space(file.as_fd(), Some(LinkNameSpaceType::Network)) {
        Ok(()) => Ok(Some(Mount { path, inode })),
        Err(Errno::INVAL) => Ok(None),
        Err(error) => Err(failed("enter a network namespace", &error.into())),
    }
}

pub(crate) fn failed(action: &str, error: &io::Error) -> Unwatched {
    Unwatched::Failed(format!("it cannot {action}: {error}"))
}
