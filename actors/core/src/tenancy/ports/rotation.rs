//! Resolver ports, handed out in rotation so that a freed port stays unused for as long as
//! possible: a proxy with an old view of the slices would otherwise send one Service's connection
//! to another.

use std::{collections::HashSet, ops::RangeInclusive};

/// Istio's sidecar listens here.
const SIDECAR: RangeInclusive<u16> = 15000..=15100;
/// Firewalls and scanners take this for the kubelet's.
const KUBELET: u16 = 10250;
/// OpenShift blocks these, which are its machine config server's. Elsewhere they work, so one that
/// is already granted is kept.
const MACHINE_CONFIG: RangeInclusive<u16> = 22623..=22624;

/// The ports in use, and where the search for a free one begins.
#[derive(Clone, Debug)]
pub struct Rotation {
    range: RangeInclusive<u16>,
    used: HashSet<u16>,
    cursor: u16,
    /// How many more ports the cursor may pass before it overtakes the stored one.
    credit: u16,
}

/// Why no port was handed out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shortage {
    /// Every port is in use.
    Exhausted,
    /// Few are left, and the namespace has its share already.
    OverShare,
    /// A later cursor has to be stored first: see [`Rotation::reservation`].
    Unreserved,
}

impl Rotation {
    /// How many ports may be handed out for each write of the cursor.
    const BLOCK: u16 = 64;

    /// Resumes from a stored cursor.
    pub fn new(range: RangeInclusive<u16>, stored: Option<u16>) -> Self {
        let cursor = stored
            .filter(|port| range.contains(port))
            .unwrap_or(*range.start());
        Self {
            range,
            used: HashSet::new(),
            cursor,
            credit: 0,
        }
    }

    /// Moves to a stored cursor that was read after the ports in use were adopted.
    pub fn resume(&mut self, stored: Option<u16>) {
        self.cursor = Self::new(self.range.clone(), stored).cursor;
    }

    /// Takes a port that was granted before, unless it is taken or not ours to give.
    pub fn adopt(&mut self, port: u16) -> bool {
        self.range.contains(&port)
            && !SIDECAR.contains(&port)
            && port != KUBELET
            && self.used.insert(port)
    }

    /// How many ports there are to give.
    pub fn capacity(&self) -> usize {
        let never_given = SIDECAR.chain([KUBELET]).chain(MACHINE_CONFIG);
        self.range.len() - never_given.filter(|port| self.range.contains(port)).count()
    }

    /// Hands out the next free port.
    pub fn take(&mut self) -> Result<u16, Shortage> {
        if self.used.len() >= self.capacity() {
            return Err(Shortage::Exhausted);
        }
        while self.credit > 0 {
            let port = self.cursor;
            self.cursor = self.after(port, 1);
            self.credit -= 1;
            if !MACHINE_CONFIG.contains(&port) && self.adopt(port) {
                return Ok(port);
            }
        }
        Err(Shortage::Unreserved)
    }

    /// Gives a port back.
    pub fn free(&mut self, port: u16) {
        self.used.remove(&port);
    }

    /// The cursor to store after [`Shortage::Unreserved`]. A restart resumes there, past all that
    /// was handed out.
    pub fn reservation(&self) -> u16 {
        self.after(self.cursor, self.block())
    }

    /// Records that the reservation is stored.
    pub fn reserved(&mut self) {
        self.credit = self.block();
    }

    fn block(&self) -> u16 {
        // A block near the size of the range would bring a restart round to the ports just used.
        u16::try_from(self.range.len() / 8)
            .map_or(Self::BLOCK, |eighth| eighth.clamp(1, Self::BLOCK))
    }

    fn after(&self, port: u16, steps: u16) -> u16 {
        let offset =
            (usize::from(port - self.range.start()) + usize::from(steps)) % self.range.len();
        self.range.start() + offset as u16
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn take(rotation: &mut Rotation, stored: &mut Option<u16>) -> Option<u16> {
        loop {
            match rotation.take() {
                Ok(port) => return Some(port),
                Err(Shortage::Exhausted | Shortage::OverShare) => return None,
                Err(Shortage::Unreserved) => {
                    *stored = Some(rotation.reservation());
                    rotation.reserved();
                }
            }
        }
    }

    #[test]
    fn a_freed_port_is_not_used_again_soon_even_across_restarts() {
        let (range, mut stored, mut seen) = (10000..=32767, None, HashSet::new());
        for life in 0..100 {
            let mut rotation = Rotation::new(range.clone(), stored);
            for _ in 0..life {
                let port = take(&mut rotation, &mut stored).unwrap();
                assert!(seen.insert(port), "{port}");
                assert!(!SIDECAR.contains(&port) && port != KUBELET, "{port}");
                rotation.free(port);
            }
        }
        assert!(seen.iter().any(|port| port > SIDECAR.end()));
    }

    #[test]
    fn every_port_is_given_once_and_then_none() {
        let (mut rotation, mut stored) = (Rotation::new(14998..=15102, Some(15102)), None);
        assert!(
            rotation.adopt(14999)
                && !rotation.adopt(14999)
                && !rotation.adopt(15001)
                && !rotation.adopt(80)
        );
        let given: Vec<_> = std::iter::from_fn(|| take(&mut rotation, &mut stored)).collect();
        assert_eq!(given, [15102, 14998, 15101]);
        rotation.free(14999);
        assert_eq!(take(&mut rotation, &mut stored), Some(14999));
    }

    #[test]
    fn the_ports_that_openshift_blocks_are_not_given_but_an_earlier_grant_is_kept() {
        let mut rotation = Rotation::new(22622..=22625, None);
        let given: Vec<_> = std::iter::from_fn(|| take(&mut rotation, &mut None)).collect();
        assert_eq!(given, [22622, 22625]);
        assert!(rotation.adopt(22623));
    }

    #[test]
    fn a_cursor_that_is_read_late_still_counts() {
        let mut rotation = Rotation::new(100..=199, None);
        rotation.resume(Some(150));
        assert_eq!(take(&mut rotation, &mut None), Some(150));
    }

    #[test]
    fn a_restart_skips_at_most_an_eighth_of_a_small_range() {
        assert_eq!(Rotation::new(100..=179, None).reservation(), 110);
    }
}
