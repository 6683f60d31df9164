//! Finds a pod's cgroup by its UID, and reads its CPU and memory there.

use elasti_core::triggers::connections::CpuTime;
use std::{
    collections::VecDeque,
    fs, io,
    os::unix::fs::DirEntryExt,
    path::{Path, PathBuf},
    time::Duration,
};

/// Enough for a kubelet with a cgroup root of its own, as in
/// `kubelet.slice/kubelet-kubepods.slice/kubelet-kubepods-burstable.slice/POD`.
const MAX_DEPTH: usize = 6;
/// The most cgroups that one search visits.
const MAX_CGROUPS: usize = 4096;

/// One pod's folders.
pub(crate) enum Cgroup {
    /// Each controller has a tree of its own. A hybrid node has a v2 tree besides, with no controllers.
    V1 {
        cpu: PathBuf,
        memory: PathBuf,
        unified: Option<PathBuf>,
    },
    V2(PathBuf),
}

/// The largest of the readings of the last ten to twenty minutes.
#[derive(Default)]
pub(crate) struct Peak {
    window_began: Duration,
    in_this_window: u64,
    in_last_window: u64,
}

impl Peak {
    const WINDOW: Duration = Duration::from_mins(10);

    /// Takes in a reading, and returns the peak.
    pub(crate) fn follow(&mut self, bytes: u64, now: Duration) -> u64 {
        if now >= self.window_began + Self::WINDOW {
            self.in_last_window = std::mem::take(&mut self.in_this_window);
            self.window_began = now;
        }
        self.in_this_window = self.in_this_window.max(bytes);
        self.in_this_window.max(self.in_last_window)
    }
}

impl Cgroup {
    /// `root` is the node's `/sys/fs/cgroup`.
    pub(crate) fn find(root: &Path, uid: &str) -> Option<Self> {
        if root.join("cgroup.controllers").exists() {
            return find_pod(root, uid).map(Self::V2);
        }
        Some(Self::V1 {
            cpu: find_pod(&root.join("cpuacct"), uid)?,
            memory: find_pod(&root.join("memory"), uid)?,
            unified: find_pod(&root.join("unified"), uid),
        })
    }

    pub(crate) fn cpu_time(&self) -> io::Result<CpuTime> {
        let used = match self {
            Self::V1 { cpu, .. } => figure(cpu, "cpuacct.usage", "").map(Duration::from_nanos),
            Self::V2(pod) => figure(pod, "cpu.stat", "usage_usec ").map(Duration::from_micros),
        };
        Ok(CpuTime {
            used: used?,
            waited: self.cpu_waited().unwrap_or_default(),
        })
    }

    /// The end of the first line of `cpu.pressure`, which only a kernel that keeps pressure figures has.
    fn cpu_waited(&self) -> Option<Duration> {
        let text = fs::read_to_string(self.in_v2_tree()?.join("cpu.pressure")).ok()?;
        let (_, micros) = text.lines().next()?.split_once("total=")?;
        micros.parse().ok().map(Duration::from_micros)
    }

    fn in_v2_tree(&self) -> Option<&Path> {
        match self {
            Self::V1 { unified, .. } => unified.as_deref(),
            Self::V2(pod) => Some(pod),
        }
    }

    /// The bytes that the kubelet counts for the pod: all but the page cache that is not in use.
    pub(crate) fn working_set(&self) -> io::Result<u64> {
        let (pod, total, inactive) = match self {
            Self::V1 { memory, .. } => (memory, "memory.usage_in_bytes", "total_inactive_file "),
            Self::V2(pod) => (pod, "memory.current", "inactive_file "),
        };
        Ok(figure(pod, total, "")?.saturating_sub(figure(pod, "memory.stat", inactive)?))
    }

    /// The IDs by which sockets name the pod's cgroups. They are those of the v2 tree, so there are none
    /// if the runtime puts no container in that.
    pub(crate) fn ids(&self) -> Vec<u64> {
        let cgroups = self.in_v2_tree().map(|pod| descendants(pod, |_| true));
        cgroups
            .into_iter()
            .flatten()
            .map(|entry| entry.ino())
            .collect()
    }
}

/// The number after `label`, on the first line that begins with it.
fn figure(folder: &Path, file: &str, label: &str) -> io::Result<u64> {
    let text = fs::read_to_string(folder.join(file))?;
    let number = text
        .lines()
        .find_map(|line| line.strip_prefix(label)?.parse().ok());
    number.ok_or(io::ErrorKind::InvalidData.into())
}

/// The cgroupfs driver names a pod's folder `podUID`. systemd's ends in `-podUID.slice`, with `_` for `-`.
fn find_pod(tree: &Path, uid: &str) -> Option<PathBuf> {
    let (plain, slice) = (
        format!("pod{uid}"),
        format!("-pod{}.slice", uid.replace('-', "_")),
    );
    // A privileged pod could give a folder of its own any name, so no other pod's is entered.
    let is_no_pod = |name: &str| !(name.starts_with("pod") || name.contains("-pod"));
    let found = descendants(tree, is_no_pod).find(|entry| {
        let name = entry.file_name();
        name == *plain || name.to_string_lossy().ends_with(&slice)
    });
    Some(found?.path())
}

/// The folders below one, the shallowest first. Only those whose names pass `may_enter` are listed in turn.
fn descendants(top: &Path, may_enter: impl Fn(&str) -> bool) -> impl Iterator<Item = fs::DirEntry> {
    let children = |folder: &Path, depth: usize| {
        let entries = fs::read_dir(folder).into_iter().flatten().flatten();
        let folders = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
        folders.map(move |entry| (entry, depth))
    };
    let mut waiting = VecDeque::from_iter(children(top, 1).take(MAX_CGROUPS));
    let next = move || {
        let (entry, depth) = waiting.pop_front()?;
        if depth < MAX_DEPTH && may_enter(&entry.file_name().to_string_lossy()) {
            let room = MAX_CGROUPS - waiting.len();
            waiting.extend(children(&entry.path(), depth + 1).take(room));
        }
        Some(entry)
    };
    std::iter::from_fn(next).take(MAX_CGROUPS)
}

#[cfg(test)]
mod tests {
    use super::*;

    const UID: &str = "5d612c77-0972-44ce-adbd-0fea33c2d83c";
    /// Where each driver has the pod, and where kind's kubelet does.
    const LAYOUTS: [&str; 4] = [
        "kubepods/burstable/pod5d612c77-0972-44ce-adbd-0fea33c2d83c",
        "kubepods/pod5d612c77-0972-44ce-adbd-0fea33c2d83c",
        "kubepods.slice/kubepods-besteffort.slice/kubepods-besteffort-pod5d612c77_0972_44ce_adbd_0fea33c2d83c.slice",
        "kubelet.slice/kubelet-kubepods.slice/kubelet-kubepods-pod5d612c77_0972_44ce_adbd_0fea33c2d83c.slice",
    ];

    /// What is read from a tree that has these files.
    fn read(name: &str, files: &[(String, &str)]) -> Option<([u128; 2], u64, usize)> {
        let root = std::env::temp_dir().join(format!("elasti-{name}-{}", std::process::id()));
        for (path, text) in files {
            fs::create_dir_all(root.join(path).parent().unwrap()).unwrap();
            fs::write(root.join(path), text).unwrap();
        }
        let figures = |pod: Cgroup| {
            let CpuTime { used, waited } = pod.cpu_time().unwrap();
            (
                [used, waited].map(|time| time.as_millis()),
                pod.working_set().unwrap(),
                pod.ids().len(),
            )
        };
        let found = Cgroup::find(&root, UID).map(figures);
        fs::remove_dir_all(root).unwrap();
        found
    }

    #[test]
    fn a_pod_is_read_under_either_version_and_either_driver() {
        for pod in LAYOUTS {
            let v1 = [
                (format!("cpuacct/{pod}/cpuacct.usage"), "2500000000\n"),
                (format!("memory/{pod}/memory.usage_in_bytes"), "9000\n"),
                (
                    format!("memory/{pod}/memory.stat"),
                    "inactive_file 1\ntotal_inactive_file 2000\n",
                ),
            ];
            assert_eq!(read("v1", &v1), Some(([2500, 0], 7000, 0)));
            let v2 = [
                ("cgroup.controllers".into(), "cpu memory\n"),
                (
                    format!("{pod}/cpu.stat"),
                    "usage_usec 2500000\nuser_usec 5\n",
                ),
                (
                    format!("{pod}/cpu.pressure"),
                    "some avg10=0.00 total=40000\nfull avg10=0.00 total=9000\n",
                ),
                (format!("{pod}/memory.current"), "9000\n"),
                (
                    format!("{pod}/memory.stat"),
                    "active_file 1\ninactive_file 2000\n",
                ),
                (format!("{pod}/crio-1.scope/container/cpu.stat"), ""),
            ];
            assert_eq!(read("v2", &v2), Some(([2500, 40], 7000, 2)));
        }
    }

    #[test]
    fn a_peak_is_kept_for_ten_minutes_even_after_a_higher_one() {
        let mut peak = Peak::default();
        let readings = [(1, 900), (9, 800), (12, 100), (18, 100), (23, 100)];
        let peaks = readings.map(|(minute, bytes)| peak.follow(bytes, Duration::from_mins(minute)));
        assert_eq!(peaks, [900, 900, 900, 900, 100]);
    }

    #[test]
    fn another_pod_cannot_pass_a_folder_of_its_own_off_as_this_ones() {
        let forged = [
            ("cgroup.controllers".into(), ""),
            (format!("kubepods/pod1/pod{UID}/cpu.stat"), ""),
        ];
        assert_eq!(read("forged", &forged), None);
    }
}
