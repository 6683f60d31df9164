//! The alarm on a dozing pod.

use super::pod::{HTTP, Pod, address, noise, seconds};
use crate::triggers::connections::Alarm;

fn call(pod: &mut Pod, caller: u8, bytes: u32) {
    let connection = pod.connect(address(caller), HTTP);
    pod.receive(connection, bytes);
    pod.send(connection, 100);
    pod.close(connection);
}

/// Ten seconds of a probe, and of a neighbour who calls at random.
fn usual_calls(pod: &mut Pod, round: u32) {
    call(pod, 1, 100);
    pod.wait(9.0 * noise(1, round));
    call(pod, 2, 100 + 200 * round);
    pod.wait(10.0 - 9.0 * noise(1, round));
}

#[test]
fn an_alarm_goes_off_for_work_or_a_new_caller_and_not_for_a_probe_or_a_usual_one() {
    let uses: [fn(&mut Pod); 3] = [
        |pod| call(pod, 3, 100),
        |pod| call(pod, 1, 900),
        |pod| {
            pod.millicores = 900;
            pod.wait(20.0);
        },
    ];
    for use_pod in uses {
        let mut pod = Pod::new();
        call(&mut pod, 3, 100);
        (0..12).for_each(|round| usual_calls(&mut pod, round));
        let alarm = Alarm::set(&pod.tracker.activity(pod.now), seconds(60.0), pod.now);

        (12..24).for_each(|round| usual_calls(&mut pod, round));
        assert!(!alarm.goes_off(&pod.tracker.activity(pod.now), pod.now));
        pod.wait(3.0);
        use_pod(&mut pod);
        assert!(alarm.goes_off(&pod.tracker.activity(pod.now), pod.now));
    }
}
