//! What a wake's callers are shown, and what the operator is told of them.

use super::{
    h2,
    rig::Rig,
    wire::{GET, in_time, skip},
};
use k8s_openapi::jiff::Timestamp;
use serde_json::json;

#[tokio::test]
async fn a_browser_gets_the_waiting_page_and_its_wake_goes_on_without_it() {
    Rig::run(async |rig| {
        let web = rig.asleep("web", "http").await;
        web.patch(json!({"spec": {"wake": {"waitingPage": true}}}))
            .await;
        let navigation = "GET / HTTP/1.1\r\nAccept: text/html\r\n\r\n";
        let mut browsers = [web.call(navigation).await, web.call(navigation).await];
        let _script = web
            .call("GET / HTTP/1.1\r\nAccept: text/html\r\nSec-Fetch-Mode: cors\r\n\r\n")
            .await;
        skip(1).await;
        for browser in &mut browsers {
            let page = browser.read_rest().await;
            assert!(
                page.starts_with("HTTP/1.1 503") && page.contains("text/html"),
                "{page}"
            );
        }

        // The script, and one stand-in for both browsers.
        web.holds(2).await;
        skip(60).await;
        web.holds(1).await;
    })
    .await;
}

#[tokio::test]
async fn the_page_has_its_title_as_text_and_tells_of_a_failed_wake_but_not_why() {
    Rig::run(async |rig| {
        let web = rig.asleep("web", "http").await;
        let wake = json!({"lastSeconds": 12, "parts": {"up": 2, "total": 5}});
        let status = json!({"phase": "Waking", "phaseSince": "2020-01-01T00:00:00Z", "wake": wake,
            "failedStart": {"message": "a private cause"}});
        let spec = json!({"wake": {"waitingPage": true, "title": "<script>{state} & co"}});
        web.patch(json!({"spec": spec, "status": status})).await;

        let mut browser = web
            .call("GET / HTTP/1.1\r\nAccept: text/html\r\n\r\n")
            .await;
        let mut poll = web
            .call("HEAD / HTTP/1.1\r\nX-Elasti-Waiting: 1\r\n\r\n")
            .await;
        skip(1).await;
        let page = browser.read_rest().await;
        for words in [
            "<h1>&lt;script&gt;{state} &amp; co</h1>",
            "<main class=\"failed\">",
            " 12 2 5 1\")",
        ] {
            assert!(page.contains(words), "{page}");
        }
        assert!(
            !page.contains("private") && !page.contains("shop"),
            "{page}"
        );
        assert!(poll.read_rest().await.contains(" 12 2 5 1\r\n"));
    })
    .await;
}

#[tokio::test]
async fn the_first_held_caller_is_reported_in_plain_bounded_text_without_its_query() {
    Rig::run(async |rig| {
        let web = rig.asleep("web", "http").await;
        let agent = format!("é\t{}", "a".repeat(500));
        let first = format!(
            "GET http://user:secret@web/cart?token=secret HTTP/1.1\r\nUser-Agent: {agent}\r\n\r\n"
        );
        let callers = [
            web.call(&first).await,
            web.call("GET /second HTTP/1.1\r\n\r\n").await,
        ];
        web.holds(2).await;
        let waker = web.report().waker.unwrap();
        let request = waker.request.unwrap();
        assert_eq!(
            (request.line.as_str(), waker.caller.port),
            ("GET /cart", 80)
        );
        assert_eq!(
            request.user_agent.unwrap(),
            format!("???{}...", "a".repeat(157))
        );

        for caller in callers {
            caller.reset();
        }
        web.reports(|report| report.waker.is_none()).await;
    })
    .await;
}

#[tokio::test]
async fn the_mode_down_refuses_held_callers_and_new_ones_at_once() {
    Rig::run(async |rig| {
        let web = rig.asleep("web", "http").await;
        let held = web.call("GET / HTTP/1.1\r\n\r\n").await;
        web.holds(1).await;
        let annotations = json!({"elasti.truefoundry.com/mode": "Down"});
        web.patch(json!({"metadata": {"annotations": annotations}}))
            .await;
        for mut caller in [held, web.call("GET / HTTP/1.1\r\n\r\n").await] {
            let answer = caller.read_rest().await;
            assert!(
                answer.starts_with("HTTP/1.1 503") && answer.contains("turned off"),
                "{answer}"
            );
        }
        web.holds(0).await;
    })
    .await;
}

#[tokio::test]
async fn past_the_hold_each_caller_is_told_when_to_try_again_and_the_wake_goes_on() {
    Rig::run(async |rig| {
        let web = rig.asleep("web", "anything").await;
        // A start in the future has not begun to count down, however slowly the test runs.
        let since = format!(
            "{:.0}",
            Timestamp::now() + std::time::Duration::from_hours(1)
        );
        let status = json!({"phase": "Waking", "phaseSince": since, "wake": {"lastSeconds": 60}});
        web.patch(json!({"spec": {"wake": {"hold": "20s"}}, "status": status}))
            .await;

        let mut plain = web.call(GET).await;
        let mut script = web
            .call("POST / HTTP/1.1\r\nAccept: Application/JSON\r\n\r\n")
            .await;
        let _opaque = web.call("\u{16}\u{3}\u{1}").await;
        let (mut client, _connection) = h2::connect(&web).await;
        let mut call = h2::get("/model.Chat/Ask");
        call.headers_mut()
            .insert("content-type", "application/grpc+proto".parse().unwrap());
        let grpc = client.send_request(call);
        web.holds(4).await;
        skip(20).await;

        for (caller, body) in [
            (&mut plain, "This service is starting. Try again in 60 s.\n"),
            (&mut script, "\"retryAfterSeconds\":60}}\n"),
        ] {
            let answer = caller.read_rest().await;
            assert!(
                answer.starts_with("HTTP/1.1 503") && answer.contains("retry-after: 60\r\n"),
                "{answer}"
            );
            assert!(answer.ends_with(body), "{answer}");
        }
        let answer = in_time("the answer", grpc).await.unwrap();
        assert_eq!(answer.status(), 200);
        assert_eq!(
            ["grpc-status", "grpc-retry-pushback-ms"].map(|name| &answer.headers()[name]),
            ["14", "60000"]
        );
        // The opaque caller, and one stand-in for the others.
        web.holds(2).await;
    })
    .await;
}

#[tokio::test]
async fn the_wait_that_a_caller_is_told_is_what_is_left_of_the_last_wakes_time() {
    Rig::run(async |rig| {
        let web = rig.asleep("web", "http").await;
        let since = format!(
            "{:.0}",
            Timestamp::now() - std::time::Duration::from_secs(200)
        );
        let status = json!({"phase": "Waking", "phaseSince": since, "wake": {"lastSeconds": 300}});
        web.patch(json!({"spec": {"wake": {"hold": "10ms"}}, "status": status}))
            .await;

        let answer = web.call(GET).await.read_rest().await;
        let seconds = answer
            .lines()
            .find_map(|line| line.strip_prefix("retry-after: "));
        assert!(
            (6..=100).contains(&seconds.unwrap().parse().unwrap()),
            "{answer}"
        );
    })
    .await;
}
