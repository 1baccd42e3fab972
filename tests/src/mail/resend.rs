//! A mock of Resend's `POST /emails`, with its answers and its idempotency keys.

use std::collections::{HashMap, HashSet, VecDeque};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use serde_json::{Value, json};

use super::{Provider, SECRET};

/// A status, extra header lines and a body.
type Answer = (u16, String, Value);

#[derive(Default)]
struct State {
    emails: Vec<Value>,
    /// The body that each key came with, and the email's id once it is answered.
    keys: HashMap<String, (Vec<u8>, Option<String>)>,
    scripted: VecDeque<Answer>,
    stalls: HashSet<String>,
    reached: HashMap<String, usize>,
}

#[derive(Clone)]
pub struct Resend {
    address: SocketAddr,
    delay: Duration,
    state: Arc<Mutex<State>>,
}

fn error(status: u16, name: &str, message: &str) -> Answer {
    (status, String::new(), json!({ "statusCode": status, "name": name, "message": message }))
}

impl Resend {
    /// It refuses recipients that start with `refused`.
    pub fn start() -> Self {
        Self::with(Duration::ZERO)
    }

    /// `delay` is how long it takes over an email.
    pub fn with(delay: Duration) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").expect("a free port");
        let address = listener.local_addr().expect("its address");
        let mock = Self { address, delay, state: Arc::default() };
        let shared = mock.clone();
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let mock = shared.clone();
                std::thread::spawn(move || mock.serve(stream));
            }
        });
        mock
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// Answers one more request with this error, before any that are treated as usual.
    pub fn fail_next(&self, status: u16, name: &str, retry_after: Option<u32>) {
        let (status, _, body) = error(status, name, "Scripted.");
        let header = retry_after.map(|seconds| format!("retry-after: {seconds}\r\n"));
        self.state().scripted.push_back((status, header.unwrap_or_default(), body));
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("no holder panics")
    }

    fn serve(&self, mut stream: TcpStream) -> io::Result<()> {
        let mut reader = BufReader::new(stream.try_clone()?);
        loop {
            let lines = reader.by_ref().lines().map_while(Result::ok);
            let head: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
            let Some((request_line, headers)) = head.split_first() else { return Ok(()) };
            let headers = headers.iter().filter_map(|line| line.split_once(": "));
            let headers: HashMap<String, &str> =
                headers.map(|(name, value)| (name.to_lowercase(), value)).collect();
            let mut body = vec![0; headers["content-length"].parse().expect("a length")];
            reader.read_exact(&mut body)?;
            let (status, extra, json) = self.answer(request_line, &headers, body);
            let json = json.to_string();
            let head = format!("HTTP/1.1 {status} \r\n{extra}content-length: {}", json.len());
            stream.write_all(format!("{head}\r\n\r\n{json}").as_bytes())?;
        }
    }

    fn step(&self, name: &str) {
        *self.state().reached.entry(name.to_owned()).or_default() += 1;
        while self.state().stalls.contains(name) {
            std::thread::sleep(Duration::from_millis(10));
        }
    }

    fn answer(&self, request_line: &str, headers: &HashMap<String, &str>, body: Vec<u8>) -> Answer {
        self.step("REQUEST");
        if let Some(answer) = self.state().scripted.pop_front() {
            return answer;
        }
        if request_line != "POST /emails HTTP/1.1" || !headers.contains_key("user-agent") {
            return error(404, "not_found", "The requested endpoint does not exist.");
        }
        if headers.get("authorization") != Some(&&*format!("Bearer {SECRET}")) {
            return error(403, "invalid_api_key", "API key is invalid.");
        }
        let mut email: Value = serde_json::from_slice(&body).expect("a JSON body");
        if email["to"][0].as_str().is_none_or(|to| to.starts_with("refused")) {
            return error(422, "validation_error", "Invalid `to` field.");
        }
        let id = format!("{:032x}", fastrand::u128(..));
        let key = headers.get("idempotency-key").map_or(id.clone(), |key| (*key).to_owned());
        let mut state = self.state();
        match state.keys.get(&key) {
            Some((first, _)) if *first != body => {
                return error(409, "invalid_idempotent_request", "The key had another payload.");
            }
            Some((_, None)) => {
                return error(409, "concurrent_idempotent_requests", "The key is in use.");
            }
            Some((_, Some(id))) => return (200, String::new(), json!({ "id": id })),
            None => state.keys.insert(key.clone(), (body.clone(), None)),
        };
        drop(state);
        self.step("DATA");
        (email["id"], email["headers"]) = (json!(id), json!(headers));
        self.state().emails.push(email);
        self.state().keys.insert(key, (body, Some(id.clone())));
        std::thread::sleep(self.delay);
        self.step("KEPT");
        (200, String::new(), json!({ "id": id }))
    }
}

impl Provider for Resend {
    fn config(&self) -> String {
        format!("[resend]\nurl = '{}'\napi_key = {{ file = 'secret' }}", self.url())
    }

    fn emails(&self) -> Vec<Value> {
        self.state().emails.clone()
    }

    fn stall(&self, step: &str, stalls: bool) {
        let mut state = self.state();
        if stalls {
            state.stalls.insert(step.to_owned())
        } else {
            state.stalls.remove(step)
        };
    }

    fn reached(&self, step: &str) -> usize {
        self.state().reached.get(step).copied().unwrap_or(0)
    }
}
