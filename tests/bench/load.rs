//! The load generator. It shares the cores with what it measures, so it is one thread that only
//! writes finished bytes and reads statuses.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use postage_tests::http::Response;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::task::JoinSet;

pub const CONNECTIONS: usize = 32;

pub struct Posted {
    pub first_post: Instant,
    /// Each request's time to its 200, shortest first.
    waits: Vec<Duration>,
}

impl Posted {
    pub fn p99(&self) -> Duration {
        self.waits[(self.waits.len() * 99).div_ceil(100) - 1]
    }
}

/// Posts the requests in order over kept-alive connections. Anything but a 200 ends the benchmark.
pub fn post(to: SocketAddr, requests: Vec<Vec<u8>>) -> Posted {
    let queue = Arc::new((requests, AtomicUsize::new(0)));
    let runtime =
        tokio::runtime::Builder::new_current_thread().enable_io().build().expect("a runtime");
    runtime.block_on(async {
        let mut senders = JoinSet::new();
        let mut streams = Vec::new();
        for _ in 0..CONNECTIONS {
            streams.push(TcpStream::connect(to).await.expect("the receiver listens"));
        }
        let first_post = Instant::now();
        for stream in streams {
            let queue = queue.clone();
            senders.spawn(async move {
                send(stream, &queue.0, &queue.1).await.expect("the receiver answers")
            });
        }
        let mut waits = senders.join_all().await.concat();
        waits.sort_unstable();
        Posted { first_post, waits }
    })
}

async fn send(
    mut stream: TcpStream,
    requests: &[Vec<u8>],
    next: &AtomicUsize,
) -> std::io::Result<Vec<Duration>> {
    stream.set_nodelay(true)?;
    let (mut waits, mut received) = (Vec::new(), Vec::with_capacity(1024));
    while let Some(request) = requests.get(next.fetch_add(1, Ordering::Relaxed)) {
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
        waits.push(start.elapsed());
    }
    Ok(waits)
}
