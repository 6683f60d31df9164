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
    let mut if_missing = Unwatched::NoNamespace;
    for path in entries.flatten().map(|entry| entry.path()) {
        let file = match File::open(&path) {
            Ok(file) => file,
            // SELinux may deny every open. But a file that is about to be mounted over is closed
            // to us too, so the search goes on.
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                if_missing = failed("open a network namespace", &error);
                continue;
            }
            Err(_) => continue,
        };
        let Some(mount) = enter(&file, path)? else {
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
    found.ok_or(if_missing)
}

/// Moves this thread into a namespace. A file that is being mounted or removed is none.
fn enter(file: &File, path: PathBuf) -> Result<Option<Mount>, Unwatched> {
    let Ok(inode) = file.metadata().map(|metadata| metadata.ino()) else {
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

#[cfg(test)]
mod tests {
    use super::*;
    use rustix::thread::{CapabilitySet, capabilities, set_capabilities};
    use std::os::unix::fs::PermissionsExt;

    #[test]
    fn a_denied_open_is_not_taken_for_a_wrong_folder() {
        // Root could open any file. Capabilities belong to a thread, and each test has its own.
        let mut own = capabilities(None).unwrap();
        own.effective = CapabilitySet::empty();
        set_capabilities(None, own).unwrap();
        let folder = std::env::temp_dir().join(format!("elasti-netns-{}", std::process::id()));
        fs::create_dir(&folder).unwrap();
        let when_empty = search(&folder, &[]).err();

        let closed = File::create(folder.join("cni-1")).unwrap();
        closed
            .set_permissions(fs::Permissions::from_mode(0o000))
            .unwrap();
        let when_denied = search(&folder, &[]).err();
        fs::remove_dir_all(folder).unwrap();

        assert_eq!(when_empty, Some(Unwatched::NoNamespace));
        let denial = "it cannot open a network namespace: Permission denied (os error 13)";
        assert_eq!(when_denied, Some(Unwatched::Failed(denial.into())));
    }
}
