//! The waiting page, in a real browser.

use elasti_tests::{browser::FLAGS, node::run, *};
use std::process::Stdio;

#[tokio::test]
async fn a_browser_is_shown_how_a_wake_goes_and_then_the_app_even_after_a_failed_start() {
    let lab = Lab::shared("waiting-page").await;
    lab.app("db")
        .spec(json!({"triggers": [{"type": "dependents"}]}))
        .asleep()
        .await;
    let wake = json!({"waitingPage": true, "title": "Preview <b>123</b>"});
    let app = lab
        .app("web")
        .blocked()
        .spec(json!({"wake": wake, "needs": [{"name": "db"}]}))
        .asleep()
        .await;
    let url = app.url("/page");
    let page = net::client(false)
        .get(&url)
        .header("sec-fetch-mode", "navigate");
    let page = page.send().await.unwrap();
    assert_eq!(
        (page.status().as_u16(), &page.headers()["cache-control"]),
        (503, &"no-store".parse().unwrap())
    );
    assert!(page.headers().contains_key("retry-after"));
    app.has_replicas(1).await;
    let script = app.ask_later();

    let folder = node::scratch("waiting-page").display().to_string();
    let line =
        format!("chromium {FLAGS} --user-data-dir={folder} --remote-debugging-port=19222 {url}");
    let _browser = node::command(&line).stderr(Stdio::null()).spawn().unwrap();
    let has_title = async |title: &str| {
        let tabs = async || net::get("http://127.0.0.1:19222/json").await.1;
        until(title, async || {
            tabs().await.contains(&format!("\"title\": \"{title}"))
        })
        .await
    };
    // It also leaves a picture, at the width of a phone.
    let shows = async |picture: &str, flags: &str, words: &str| {
        let window =
            format!("--window-size=375,667 --dump-dom --screenshot={folder}/{picture}.png");
        let line = format!("chromium {FLAGS} --user-data-dir={folder}/other {window} {flags}{url}");
        eventually(words, async || {
            Some(run(&line).await).filter(|page| page.contains(words))
        })
        .await
    };

    has_title("Preview ").await;
    let page = shows("light", "", ">Parts that are up: 1 of 2<").await;
    assert!(
        page.contains(">Waited ") && page.contains("<h1>Preview &lt;b&gt;123"),
        "{page}"
    );
    assert!(script.is_held());

    app.edit(json!({"wake": {"timeout": "3s"}})).await;
    let dark = "--force-dark-mode --blink-settings=preferredColorScheme=0 ";
    shows("dark", dark, "<main class=\"failed\">").await;
    app.unblock().await;
    has_title("The app").await;
    script.answered().await;
}
