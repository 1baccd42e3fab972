//! The load generator. It shares the cores with what it measures, so it is one thread that only
//! writes finished bytes and reads statuses.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant, SystemTime};

use postage_tests::http::Response;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::task::JoinSet;

pub const CONNECTIONS: usize = 32;

pub struct Posted {
    pub first_post: Instant,
    pub answers: Vec<Answer>,
}

/// A request's 200.
#[derive(Clone, Copy)]
pub struct Answer {
    pub at: SystemTime,
    pub wait: Duration,
}

pub fn p99(times: impl Iterator<Item = Duration>) -> Duration {
    let mut times: Vec<_> = times.collect();
    times.sort_unstable();
    times[(times.len() * 99).div_ceil(100) - 1]
}

struct Queue {
    requests: Vec<Vec<u8>>,
    next: AtomicUsize,
    first_post: Instant,
    pace: Option<Duration>,
}

/// Posts the requests in order over kept-alive connections, one every `pace` or else as fast as
/// they are answered. Anything but a 200 ends the benchmark.
pub fn post(to: SocketAddr, requests: Vec<Vec<u8>>, pace: Option<Duration>) -> Posted {
    let runtime =
        tokio::runtime::Builder::new_current_thread().enable_all().build().expect("a runtime");
    runtime.block_on(async {
        let mut senders = JoinSet::new();
        let mut streams = Vec::new();
        for _ in 0..CONNECTIONS {
            streams.push(TcpStream::connect(to).await.expect("the receiver listens"));
        }
        let first_post = Instant::now();
        let queue = Arc::new(Queue { requests, next: AtomicUsize::new(0), first_post, pace });
        for stream in streams {
            let queue = queue.clone();
            senders.spawn(async move { send(stream, &queue).await.expect("the receiver answers") });
        }
        Posted { first_post, answers: senders.join_all().await.concat() }
    })
}

async fn send(mut stream: TcpStream, queue: &Queue) -> std::io::Result<Vec<Answer>> {
    stream.set_nodelay(true)?;
    let (mut answers, mut received) = (Vec::new(), Vec::with_capacity(1024));
    loop {
        let number = queue.next.fetch_add(1, Ordering::Relaxed);
        let Some(request) = queue.requests.get(number) else { return Ok(answers) };
        let due = queue.pace.map(|pace| queue.first_post + pace * number as u32);
        if let Some(due) = due.filter(|due| *due > Instant::now()) {
            tokio::time::sleep_until(due.into()).await;
        }
        let start = Instant::now();
        stream.write_all(request).await?;
        received.clear();
        let response = loop {
            assert_ne!(stream.read_buf(&mut received).await?, 0, "the receiver hung up");
            if let Some(response) = Response::parse(&received)? {
                break response;
            }
        };
        assert_eq!(response.status, 200, "{}", response.body);
        answers.push(Answer { at: SystemTime::now(), wait: start.elapsed() });
    }
}
