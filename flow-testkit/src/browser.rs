//! Headless Chromium, driven through its DevTools protocol over a pipe, so that it listens on no port.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use flow_core::Fallible;
use serde_json::{Value as Json, json};

use crate::{Scratch, wait_until};

const PROGRAMS: [&str; 3] = ["chromium", "google-chrome", "chromium-browser"];
const PATIENCE: Duration = Duration::from_secs(180);

/// One tab. Dropping it ends the browser.
#[derive(Debug)]
pub struct Browser {
    process: Child,
    messages: Receiver<Json>,
    calls: u64,
    session: Json,
    _profile: Scratch,
}

impl Browser {
    /// Starts it with an empty tab of a laptop's size.
    pub fn start() -> Fallible<Self> {
        let (profile, path) = (Scratch::new()?, std::env::var_os("PATH").unwrap_or_default());
        let is_there = |name: &&&str| std::env::split_paths(&path).any(|folder| folder.join(name).is_file());
        let program = PROGRAMS
            .iter()
            .find(is_there)
            .ok_or("there is no Chromium on the PATH; `cargo xtask setup` installs it")?;
        // The protocol goes over the descriptors 3 and 4.
        let mut command = Command::new("sh");
        command.args(["-c", r#"exec "$0" "$@" 3<&0 4>&1 >&2"#, program]);
        command.args([
            "--headless",
            "--disable-gpu",
            "--no-first-run",
            "--no-proxy-server",
            "--remote-debugging-pipe",
        ]);
        // It must reach nothing but the page.
        command.args([
            "--disable-background-networking",
            "--disable-component-update",
            "--disable-sync",
            "--disable-quic",
        ]);
        command.arg("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1");
        // Chromium refuses to start as root with its sandbox on.
        command.args(rustix::process::geteuid().is_root().then_some("--no-sandbox"));
        command.arg(format!("--user-data-dir={}", profile.path("").display()));
        let mut process =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
        let output = BufReader::new(process.stdout.take().ok_or("the browser has no pipe")?);
        let (sender, messages) = mpsc::sync_channel(64);
        std::thread::spawn(move || {
            let mut all = output.split(0).map_while(|bytes| serde_json::from_slice(&bytes.ok()?).ok());
            all.try_for_each(|message| sender.send(message))
        });
        let mut browser = Self { process, messages, calls: 0, session: Json::Null, _profile: profile };
        let tab = browser.call("Target.createTarget", json!({ "url": "about:blank" }))?;
        let attach = json!({ "targetId": tab["targetId"], "flatten": true });
        browser.session = browser.call("Target.attachToTarget", attach)?["sessionId"].take();
        browser.resize(1280, 800).map(|()| browser)
    }

    /// Goes to a page, and waits until it has loaded.
    pub fn open(&mut self, url: &str) -> Fallible {
        self.call("Page.navigate", json!({ "url": url }))?;
        self.wait_until(&format!("location.href == {} && document.readyState == 'complete'", json!(url)))
    }

    /// Sets the size of the view, in pixels.
    pub fn resize(&mut self, width: u32, height: u32) -> Fallible {
        let metrics = json!({ "width": width, "height": height, "deviceScaleFactor": 1, "mobile": false });
        self.call("Emulation.setDeviceMetricsOverride", metrics).map(drop)
    }

    /// The value of some JavaScript in the page.
    pub fn evaluate(&mut self, script: &str) -> Fallible<Json> {
        let mut answer =
            self.call("Runtime.evaluate", json!({ "expression": script, "returnByValue": true }))?;
        match answer.get("exceptionDetails") {
            Some(details) => Err(format!("`{script}` has thrown {details}").into()),
            None => Ok(answer["result"]["value"].take()),
        }
    }

    /// The text that a reader sees in the first element that `selector` finds.
    pub fn text(&mut self, selector: &str) -> Fallible<String> {
        let text = self.evaluate(&format!("document.querySelector({})?.innerText", json!(selector)))?;
        Ok(text.as_str().unwrap_or_default().to_owned())
    }

    /// Waits until that has all of `mentions` in it at once, and gives it.
    pub fn wait_for(&mut self, selector: &str, mentions: &[&str]) -> Fallible<String> {
        let mut text = String::new();
        let waited = wait_until("the page says it", || {
            std::thread::sleep(Duration::from_millis(100));
            text = self.text(selector)?;
            Ok(mentions.iter().all(|mention| text.contains(mention)))
        });
        match waited {
            Ok(()) => Ok(text),
            Err(error) => Err(format!("{error}: {mentions:?} are not all in {text:?}").into()),
        }
    }

    /// Waits until some JavaScript gives true.
    pub fn wait_until(&mut self, script: &str) -> Fallible {
        wait_until(script, || {
            std::thread::sleep(Duration::from_millis(50));
            Ok(self.evaluate(script).is_ok_and(|value| value == true))
        })
    }

    fn call(&mut self, method: &str, params: Json) -> Fallible<Json> {
        self.calls += 1;
        let mut request = json!({ "id": self.calls, "method": method, "params": params });
        if !self.session.is_null() {
            request["sessionId"] = self.session.clone();
        }
        self.process
            .stdin
            .as_mut()
            .ok_or("the browser has no pipe")?
            .write_all(format!("{request}\0").as_bytes())?;
        loop {
            let mut message = self.messages.recv_timeout(PATIENCE)?;
            if message["id"] == self.calls {
                return message
                    .get_mut("result")
                    .map(Json::take)
                    .ok_or_else(|| format!("{method}: {message}").into());
            }
        }
    }
}

/// Chromium ends, with all its helpers, when its pipe is closed. Waiting for it closes that.
impl Drop for Browser {
    fn drop(&mut self) {
        let _ = self.process.wait();
    }
}
