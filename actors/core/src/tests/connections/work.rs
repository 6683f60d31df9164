//! What a pod does with no caller.

use super::pod::{HTTP, PEER, Pod, address, noise, seconds};
use crate::{
    seeded,
    triggers::connections::{PodProfile, Sign},
};
use proptest::prelude::*;

/// The port at the pod's end of a connection that it has opened.
const EPHEMERAL: u16 = 43_210;

fn use_cpu(pod: &mut Pod, millicores: u32, time: f64) {
    pod.millicores = millicores;
    pod.wait(time);
}

/// A request by the pod, which is answered at once.
fn ask(pod: &mut Pod, connection: u64, bytes: u32) {
    pod.send(connection, bytes);
    pod.receive(connection, 5);
}

fn poll(pod: &mut Pod, connections: &[u64], period: f64, time: f64) {
    for _ in 0..(time / period) as u32 {
        connections
            .iter()
            .for_each(|connection| ask(pod, *connection, 60));
        pod.wait(period);
    }
}

/// The sign of work in the last so many seconds.
fn sign_within(pod: &mut Pod, time: f64) -> Option<Sign> {
    let worked = pod.judgement().work?.last?;
    (worked.age <= seconds(time)).then_some(worked.sign)
}

fn has_ever_worked(pod: &mut Pod) -> bool {
    sign_within(pod, 1e9).is_some()
}

#[test]
fn cpu_well_above_the_idle_level_is_work_for_as_long_as_it_lasts() {
    let mut pod = Pod::new();
    use_cpu(&mut pod, 40, 600.0);
    use_cpu(&mut pod, 100, 600.0);
    assert!(!has_ever_worked(&mut pod));

    use_cpu(&mut pod, 150, 36_000.0);
    assert!(matches!(
        sign_within(&mut pod, 7.0),
        Some(Sign::Cpu {
            used: 149..=150,
            idle: 108..=110
        })
    ));
    use_cpu(&mut pod, 40, 60.0);
    assert_eq!(sign_within(&mut pod, 50.0), None);

    pod.rules.ignores_work = true;
    use_cpu(&mut pod, 900, 60.0);
    assert!(!has_ever_worked(&mut pod) && !pod.judgement().is_midway);
}

#[test]
fn a_good_share_of_a_core_or_of_the_limit_is_work_from_the_very_start() {
    for (cpu_limit, millicores, is_work) in [
        (None, 250, true),
        (None, 100, false),
        (Some(100), 100, true),
    ] {
        let mut pod = Pod::with(PodProfile {
            cpu_limit,
            ..PodProfile::default()
        });
        use_cpu(&mut pod, millicores, 600.0);
        assert_eq!(
            sign_within(&mut pod, 7.0).is_some(),
            is_work,
            "{cpu_limit:?} {millicores}"
        );
    }
}

#[test]
fn a_garbage_collection_or_a_costly_probe_is_no_work_but_is_not_cut() {
    for period in [20.0, 30.0, 300.0] {
        let mut pod = Pod::new();
        for _ in 0..20 {
            use_cpu(&mut pod, 2, period - 2.0);
            assert!(!pod.judgement().is_midway);
            use_cpu(&mut pod, 1000, 2.0);
            assert!(pod.judgement().is_midway);
        }
        assert!(!has_ever_worked(&mut pod), "{period}");
    }
}

#[test]
fn a_job_that_has_just_begun_is_not_cut_in_its_first_lull() {
    let mut pod = Pod::new();
    pod.sample_every = seconds(1.0);
    use_cpu(&mut pod, 2, 59.2);
    use_cpu(&mut pod, 900, 10.0);
    for _ in 0..8 {
        use_cpu(&mut pod, 2, 1.0);
        assert!(pod.judgement().is_midway);
    }
    use_cpu(&mut pod, 2, 10.0);
    assert!(!pod.judgement().is_midway && !has_ever_worked(&mut pod));
}

#[test]
fn the_wait_for_an_image_is_not_taken_for_the_idle_level() {
    let mut pod = Pod::new();
    pod.is_ready = false;
    use_cpu(&mut pod, 0, 300.0);
    pod.is_ready = true;
    let queue = pod.connect(PEER, EPHEMERAL);
    pod.millicores = 60;
    poll(&mut pod, &[queue], 1.0, 300.0);
    assert!(!has_ever_worked(&mut pod));
}

#[test]
fn the_wait_for_its_queue_is_not_taken_for_how_a_worker_idles() {
    for (wait, is_work) in [(120.0, false), (300.0, true)] {
        let mut pod = Pod::new();
        use_cpu(&mut pod, 2, wait);
        let queue = pod.connect(PEER, EPHEMERAL);
        poll(&mut pod, &[queue], 1.0, 300.0);
        assert_eq!(sign_within(&mut pod, 240.0).is_some(), is_work, "{wait}");
    }
}

#[test]
fn steady_talk_that_is_new_is_work_for_an_hour() {
    let mut pod = Pod::new();
    let [queue, progress] = [(); 2].map(|()| pod.connect(PEER, EPHEMERAL));
    poll(&mut pod, &[queue], 1.0, 120.0);
    assert!(!has_ever_worked(&mut pod));
    poll(&mut pod, &[queue, progress], 1.0, 3500.0);
    assert_eq!(
        sign_within(&mut pod, 7.0),
        Some(Sign::Calls((PEER, 50_000).into()))
    );
    poll(&mut pod, &[queue, progress], 1.0, 300.0);
    assert_eq!(sign_within(&mut pod, 120.0), None);
}

#[test]
fn a_poll_that_is_often_late_is_no_work_although_samples_catch_some_before_their_answers() {
    let mut pod = Pod::new();
    for index in 0..600 {
        pod.sample_every = seconds(0.1 + noise(1, index));
        let connection = pod.connect(PEER, EPHEMERAL);
        pod.send(connection, 80);
        pod.wait(0.15);
        pod.receive(connection, 400);
        pod.close(connection);
        pod.wait(1.0 + 0.5 * noise(2, index));
    }
    assert_eq!(sign_within(&mut pod, 600.0), None);
}

#[test]
fn talk_that_is_quick_or_large_is_work_however_steady() {
    for (period, bytes) in [(0.2, 60), (1.0, 100_000)] {
        let mut pod = Pod::new();
        let store = pod.connect(PEER, EPHEMERAL);
        for _ in 0..1000 {
            ask(&mut pod, store, bytes);
            pod.wait(period);
        }
        assert!(sign_within(&mut pod, 12.0).is_some(), "{period} {bytes}");
    }
}

#[test]
fn what_a_pod_asks_of_others_for_a_caller_is_not_its_own_work() {
    let mut pod = Pod::new();
    let store = pod.connect(PEER, EPHEMERAL);
    for index in 0..300 {
        let caller = pod.connect(address(1), HTTP);
        pod.receive(caller, 100);
        ask(&mut pod, store, 20 + index % 17 * 30);
        pod.send(caller, 100);
        pod.close(caller);
        pod.wait(0.5 + noise(1, index));
    }
    assert!(!has_ever_worked(&mut pod));
}

proptest! {
    #![proptest_config(seeded::config())]

    #[test]
    fn polling_an_empty_queue_is_no_work(
        period in prop::sample::select(vec![0.5, 1.0, 2.0, 5.0, 30.0]),
        threads in 1..20_usize,
        keeps_alive: bool,
        sample_every in 1.0..15.0,
    ) {
        let mut pod = Pod::new();
        pod.sample_every = seconds(sample_every);
        let pool: Vec<_> = (0..threads).map(|_| pod.connect(PEER, EPHEMERAL)).collect();
        for _ in 0..(1200.0 / period) as u32 {
            match keeps_alive {
                true => poll(&mut pod, &pool, period, period),
                false => {
                    let connection = pod.connect(PEER, EPHEMERAL);
                    ask(&mut pod, connection, 60);
                    pod.close(connection);
                    pod.wait(period);
                }
            }
        }
        prop_assert_eq!(sign_within(&mut pod, 1000.0), None);
    }

    /// It has a backlog from its start, so no idle level helps.
    #[test]
    fn a_job_that_talks_at_random_is_never_idle_for_long(
        mean_gap in prop::sample::select(vec![0.05, 0.5, 1.0, 2.0]),
        seed: u32,
        keeps_alive: bool,
        sample_every in 1.0..15.0,
    ) {
        let mut pod = Pod::new();
        pod.sample_every = seconds(sample_every);
        let kept = keeps_alive.then(|| pod.connect(PEER, EPHEMERAL));
        for index in 0..(900.0 / mean_gap) as u32 {
            let connection = kept.unwrap_or_else(|| pod.connect(PEER, EPHEMERAL));
            ask(&mut pod, connection, 20 + (400.0 * noise(!seed, index)) as u32);
            if !keeps_alive {
                pod.close(connection);
            }
            pod.wait(2.0 * mean_gap * noise(seed, index));
        }
        prop_assert!(sign_within(&mut pod, 300.0).is_some());
    }
}

#[test]
fn where_talk_is_no_sign_it_hides_no_use_of_cpu() {
    let mut pod = Pod::new();
    pod.rules.ignores_talk = true;
    let [api_server, primary] = [(); 2].map(|()| pod.connect(PEER, EPHEMERAL));
    poll(&mut pod, &[api_server], 1.0, 120.0);
    let talk = |pod: &mut Pod, millicores, time| {
        pod.millicores = millicores;
        poll(pod, &[api_server, primary], 1.0, time);
    };
    talk(&mut pod, 2, 60.0);
    assert!(!has_ever_worked(&mut pod) && !pod.judgement().is_midway);

    talk(&mut pod, 900, 6.0);
    assert!(!has_ever_worked(&mut pod) && pod.judgement().is_midway);
    talk(&mut pod, 900, 60.0);
    talk(&mut pod, 2, 60.0);
    assert_eq!(sign_within(&mut pod, 50.0), None);
    assert!(matches!(
        sign_within(&mut pod, 70.0),
        Some(Sign::Cpu { .. })
    ));
}

#[test]
fn a_backlog_that_a_crowded_node_starves_is_work_but_a_starved_idle_pod_is_not() {
    for (millicores, waiting_share, is_work) in [(90, 0.9, true), (90, 0.2, false), (5, 0.9, false)]
    {
        let mut pod = Pod::new();
        pod.waiting_share = waiting_share;
        use_cpu(&mut pod, millicores, 600.0);
        let sign = sign_within(&mut pod, 7.0);
        assert_eq!(
            matches!(sign, Some(Sign::Starved { used: 89..=90 })),
            is_work,
            "{sign:?}"
        );
        assert_eq!(has_ever_worked(&mut pod), is_work);
    }
}

#[test]
fn a_job_that_only_reports_its_progress_is_not_stopped_from_its_first_sample_on() {
    let mut pod = Pod::new();
    let queue = pod.connect(PEER, EPHEMERAL);
    poll(&mut pod, &[queue], 1.0, 120.0);
    assert!(!pod.judgement().is_midway);

    let progress = pod.connect(PEER, EPHEMERAL);
    let sample_period = pod.sample_every.as_secs_f64().ceil();
    poll(&mut pod, &[queue, progress], 1.0, sample_period);
    for second in 0..30 {
        assert!(pod.judgement().is_midway, "after {second} s");
        poll(&mut pod, &[queue, progress], 1.0, 1.0);
    }
}
