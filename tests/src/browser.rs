//! A real browser with one tab, driven through WebDriver.

use crate::*;
use rustix::process::{Pid, Signal, kill_process_group};
use std::{
    process::Stdio,
    sync::atomic::{AtomicU16, Ordering},
};
use tokio::process::Child;

/// The cluster's tests run as root, and Chromium's sandbox refuses that.
pub const FLAGS: &str = "--headless --no-sandbox --disable-gpu --no-first-run --disable-background-networking \
                         --disable-component-update --no-proxy-server";

/// Dropping it closes the tab, and ends the browser.
pub struct Browser {
    driver: Child,
    session: String,
}

impl Browser {
    pub async fn open(url: &str) -> Self {
        static NEXT_PORT: AtomicU16 = AtomicU16::new(19_500);
        let port = NEXT_PORT.fetch_add(1, Ordering::Relaxed);
        // Chromium gives up its requests whenever the node gains an address, as it would with each new pod's link.
        std::fs::write("/proc/sys/net/ipv6/conf/default/addr_gen_mode", "1").unwrap();
        let mut driver = node::command(&format!("chromedriver --port={port}"));
        let driver = driver
            .process_group(0)
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        let mut browser = Self {
            driver: driver.spawn().unwrap(),
            session: format!("http://127.0.0.1:{port}/session"),
        };
        let status = format!("http://127.0.0.1:{port}/status");
        until("the driver", async || net::get(&status).await.0 == 200).await;

        let options =
            json!({"goog:chromeOptions": {"args": Vec::from_iter(FLAGS.split_whitespace())}});
        let session = browser
            .post("", json!({"capabilities": {"alwaysMatch": options}}))
            .await;
        browser.session += &format!("/{}", text(&session["sessionId"]));
        browser.post("/url", json!({"url": url})).await;
        browser
    }

    async fn post(&self, path: &str, body: Value) -> Value {
        let request = net::client(false).post(format!("{}{path}", self.session));
        net::seen(request.json(&body)).await["value"].take()
    }

    pub async fn reload(&self) {
        self.post("/refresh", json!({})).await;
    }

    /// The value of a JavaScript expression on the page.
    pub async fn evaluate(&self, expression: &str) -> Value {
        let script = json!({"script": format!("return {expression}"), "args": []});
        self.post("/execute/sync", script).await
    }

    pub async fn shows(&self, words: &str) -> bool {
        text(&self.evaluate("document.body.innerText").await).contains(words)
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        if let Some(group) = self.driver.id().and_then(|id| Pid::from_raw(id as i32)) {
            let _ = kill_process_group(group, Signal::KILL);
        }
    }
}
