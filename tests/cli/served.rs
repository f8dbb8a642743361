//! The viewer's server, spoken to as its page does.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::TcpStream,
    process::{Child, Stdio},
    thread,
    time::Duration,
};

use serde_json::json;

use super::*;

pub struct Served {
    child: Child,
    pub host: String,
    pub token: String,
}

pub struct Reply {
    pub status: u16,
    pub head: String,
    pub body: Vec<u8>,
}

impl Reply {
    #[track_caller]
    pub fn json(self) -> Value {
        assert_eq!(self.status, 200, "{}", String::from_utf8_lossy(&self.body));
        serde_json::from_slice(&self.body).unwrap()
    }

    #[track_caller]
    pub fn refuses(self, message: &str) {
        let body = String::from_utf8_lossy(&self.body);
        assert!((400..500).contains(&self.status) && body.contains(message), "{}: {body}", self.status);
    }
}

/// As `kill -9` does.
impl Drop for Served {
    fn drop(&mut self) {
        self.child.kill().and_then(|()| self.child.wait()).unwrap();
    }
}

impl Served {
    pub fn start(desk: &Desk, arguments: &str) -> Self {
        Self::by(&mut desk.command(&format!("view {arguments} --no-open")))
    }

    pub fn by(command: &mut Command) -> Self {
        let (mut child, mut link) =
            (command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap(), String::new());
        BufReader::new(child.stdout.take().unwrap()).read_line(&mut link).unwrap();
        let parts: Vec<&str> = link.split('/').collect();
        Self { child, host: parts[2].into(), token: parts[3].into() }
    }

    /// `headers` is all of them but the body's length, a line each.
    pub fn send(&self, line: &str, headers: &str, body: &str) -> Reply {
        let (mut stream, mut bytes) = (TcpStream::connect(&self.host).unwrap(), Vec::new());
        let headers: String = headers.lines().map(|header| format!("{header}\r\n")).collect();
        let request = format!("{line} HTTP/1.0\r\n{headers}Content-Length: {}\r\n\r\n{body}", body.len());
        stream.write_all(request.as_bytes()).and_then(|()| stream.read_to_end(&mut bytes)).unwrap();
        let body = bytes.split_off(bytes.windows(4).position(|end| end == b"\r\n\r\n").unwrap() + 4);
        let head = String::from_utf8(bytes).unwrap();
        Reply { status: head[9..12].parse().unwrap(), head, body }
    }

    pub fn get(&self, path: &str) -> Reply {
        self.send(&format!("GET /{}/api/{path}", self.token), &format!("Host: {}", self.host), "")
    }

    pub fn post(&self, path: &str, body: &Value) -> Reply {
        let headers = format!("Host: {0}\nOrigin: http://{0}\nContent-Type: application/json", self.host);
        self.send(&format!("POST /{}/api/{path}", self.token), &headers, &body.to_string())
    }

    pub fn change(&self, slide: &str, change: Value) -> Reply {
        let version = &self.get(&format!("slides/{slide}/figures")).json()["version"];
        self.post(&format!("slides/{slide}/review"), &json!({ "version": version, "who": "tester", "change": change }))
    }

    /// Waits for the detection in the background to end, and gives the list of slides.
    pub fn settled(&self) -> Value {
        loop {
            let catalogue = self.get("catalogue").json();
            if catalogue["detection"]["running"] == false {
                return catalogue;
            }
            thread::sleep(Duration::from_millis(10));
        }
    }

    /// Ends it as a scheduler does, and gives the exit status.
    #[cfg(unix)]
    pub fn terminate(mut self) -> Option<i32> {
        Ran::of(Command::new("sh").args(["-c", &format!("kill -TERM {}", self.child.id())])).ok();
        self.child.wait().unwrap().code()
    }

    /// `figure` has an `x` and a `y`.
    pub fn decide(&self, slide: &str, figure: &Value, label: &str) -> Reply {
        let at = json!({ "x": figure["x"], "y": figure["y"] });
        self.change(slide, json!({ "change": "decide", "at": at, "label": label }))
    }
}

/// Paints `a.png` and detects in it, into `out`. Gives the desk and `mitoses.json`.
pub fn detected(options: &str) -> (Desk, Value) {
    let desk = Desk::new();
    desk.paint("a.png", 1400, 1);
    desk.run(format!("mitosis detect a.png --mpp 0.25 -o out {options}").trim_end()).ok();
    let found = desk.json("out/a/mitoses.json");
    (desk, found)
}

pub fn place(value: &Value) -> (f64, f64) {
    (number(&value["x"]), number(&value["y"]))
}
