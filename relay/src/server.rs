//! Starts everything, accepts connections, and follows signals.

use std::{
    net::SocketAddr,
    path::Path,
    pin::pin,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use hyper::{Request, body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use postage_client::{Database, config::Config};
use tokio::{
    io::{self, AsyncRead, AsyncReadExt, AsyncWrite},
    net::{TcpListener, TcpSocket, TcpStream},
    signal::unix::{SignalKind, signal},
    sync::watch,
    time::{interval, sleep, timeout},
};

use crate::{
    admin::Admin,
    body::Memory,
    connections::{Connections, MAX_CONNECTIONS, MAX_TLS_CONNECTIONS, SPARE_FILES},
    hook,
    ingest::{self, Ingest},
    quarantine::{self, Quarantine},
    sources::Loaded,
    worker,
};

const MAX_HEAD_BYTES: usize = 16 << 10;
const MAX_ADMIN_CONNECTIONS: usize = 32;
const LISTEN_BACKLOG: u32 = 4096;
const SWEEP_INTERVAL: Duration = Duration::from_secs(5);
const ACCEPT_RETRY: Duration = Duration::from_millis(100);
const DRAIN_TIMEOUT: Duration = Duration::from_secs(15);
const LINGER: Duration = Duration::from_secs(2);
const MAX_LINGER_BYTES: u64 = 32 << 20;

/// Changes when the relay stops, which then waits for as long as anyone holds one.
type Stopping = watch::Receiver<()>;

pub struct Relay {
    loaded: Mutex<Arc<Loaded>>,
    pub connections: Arc<Connections>,
    pub memory: Memory,
    pub ingest: Ingest,
    pub quarantine: Quarantine,
    pub not_found: AtomicU64,
    pub reload_failed: AtomicBool,
}

impl Relay {
    pub fn loaded(&self) -> Arc<Loaded> {
        Arc::clone(&self.loaded.lock().expect("no holder panics"))
    }

    fn reload(&self, path: &Path) -> Result<()> {
        let old = self.loaded();
        let new = Loaded::new(&Config::load(path)?, Some(&old))?;
        ensure!(new.tls.is_some() == old.tls.is_some(), "turning TLS on or off takes a restart");
        *self.loaded.lock().expect("no holder panics") = Arc::new(new);
        Ok(())
    }
}

pub async fn serve(path: &Path) -> Result<()> {
    let mut hangup = signal(SignalKind::hangup())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let config = Config::load(path)?;
    let loaded = Loaded::new(&config, None)?;
    let database = Database::from_env()?;
    let patience = Duration::from_secs(config.database_timeout_seconds.get().into());
    let wanted = if config.tls.is_some() { MAX_TLS_CONNECTIONS } else { MAX_CONNECTIONS };
    let files = rlimit::increase_nofile_limit(wanted + SPARE_FILES)?;
    let max_connections = files.saturating_sub(SPARE_FILES).clamp(1, wanted);

    let (quarantine, suspects) = Quarantine::new();
    // It lives as long as the process, and every task shares it.
    let relay: &Relay = Box::leak(Box::new(Relay {
        loaded: Mutex::new(Arc::new(loaded)),
        connections: Connections::new(max_connections.try_into()?),
        memory: Memory::new(config.max_body_bytes.get()),
        ingest: Ingest::default(),
        quarantine,
        not_found: AtomicU64::default(),
        reload_failed: AtomicBool::default(),
    }));
    let listener = bind(config.listen)?;
    let admin_listener = config.admin_listen.map(bind).transpose()?;
    tracing::info!("listening on {}", listener.local_addr()?);
    if let Some(listener) = admin_listener {
        tracing::info!("admin on {}", listener.local_addr()?);
        tokio::spawn(serve_admin(relay, listener, Arc::new(Admin::new(&database, patience))));
    }

    let connect = |job: &str, limit| database.connection(&format!("postage-relay {job}"), limit);
    for _ in 0..ingest::CONNECTIONS {
        tokio::spawn(relay.ingest.run(connect("ingest", patience), patience));
    }
    let quarantine =
        tokio::spawn(quarantine::run(relay, suspects, connect("quarantine", patience)));
    for number in 0..config.workers {
        let connection = connect("process", worker::TIMEOUT);
        tokio::spawn(worker::process(connection, &relay.ingest, number > 0));
    }
    if config.workers > 0 {
        tokio::spawn(worker::maintain(connect("maintain", worker::TIMEOUT)));
    }

    let stop = watch::Sender::new(());
    let mut sweeps = interval(SWEEP_INTERVAL);
    loop {
        tokio::select! {
            stream = accept(&listener) => {
                relay.connections.spawn(serve_hooks(relay, stream, stop.subscribe()));
                // Lets a connection that had to go give back its file before the next one comes.
                tokio::task::yield_now().await;
            }
            _ = sweeps.tick() => relay.connections.close_overdue(),
            _ = hangup.recv() => {
                let result = relay.reload(path);
                relay.reload_failed.store(result.is_err(), Relaxed);
                match result {
                    Ok(()) => tracing::info!("reloaded sources, keys and certificates"),
                    Err(error) => tracing::error!("reload failed, so nothing changed: {error:#}"),
                }
            }
            _ = terminate.recv() => break,
            _ = interrupt.recv() => break,
        }
    }

    drop(listener);
    tracing::info!("stopping: finishing the requests in flight");
    stop.send_replace(());
    if timeout(DRAIN_TIMEOUT, stop.closed()).await.is_err() {
        tracing::warn!("some requests did not finish, and get no answer");
    }
    relay.quarantine.finish();
    let _ = timeout(patience, quarantine).await;
    Ok(())
}

fn bind(address: SocketAddr) -> Result<TcpListener> {
    let bind = || {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(true)?;
        // Accepted connections inherit it.
        socket.set_nodelay(true)?;
        socket.bind(address)?;
        socket.listen(LISTEN_BACKLOG)
    };
    bind().with_context(|| format!("cannot listen on {address}"))
}

async fn accept(listener: &TcpListener) -> TcpStream {
    loop {
        match listener.accept().await {
            Ok((stream, _)) => return stream,
            Err(error) => {
                tracing::error!("cannot accept a connection: {error}");
                sleep(ACCEPT_RETRY).await;
            }
        }
    }
}

async fn serve_hooks(relay: &'static Relay, stream: TcpStream, stopping: Stopping) {
    let tls = relay.loaded().tls.clone();
    match tls {
        None => serve_stream(relay, stream, stopping).await,
        // Boxed, so that a plain connection does not carry the room for a TLS one.
        Some(tls) => {
            Box::pin(async {
                let mut stopping = stopping;
                tokio::select! {
                    accepted = tls.accept(stream) => if let Ok(stream) = accepted {
                        serve_stream(relay, stream, stopping).await;
                    },
                    _ = stopping.changed() => {}
                }
            })
            .await;
        }
    }
}

async fn serve_stream(
    relay: &Relay,
    mut stream: impl AsyncRead + AsyncWrite + Unpin,
    mut stopping: Stopping,
) {
    {
        let service =
            service_fn(|request| async { Ok::<_, !>(hook::handle(relay, request).await) });
        let mut connection = pin!(http().serve_connection(TokioIo::new(&mut stream), service));
        tokio::select! {
            biased;
            _ = connection.as_mut() => {}
            _ = stopping.changed() => {
                connection.as_mut().graceful_shutdown();
                return drop(connection.await);
            }
        }
    }
    drop(stopping);
    // Closing with input unread would reset the connection, and could destroy a refusal on its way.
    let _ = timeout(LINGER, io::copy(&mut stream.take(MAX_LINGER_BYTES), &mut io::sink())).await;
}

async fn serve_admin(relay: &'static Relay, listener: TcpListener, admin: Arc<Admin>) {
    let connections = Connections::new(MAX_ADMIN_CONNECTIONS);
    loop {
        let (stream, admin) = (accept(&listener).await, Arc::clone(&admin));
        connections.spawn(async move {
            let admin = &*admin;
            let service = service_fn(move |request: Request<Incoming>| async move {
                Ok::<_, !>(admin.handle(relay, request.uri().path()).await)
            });
            let _ = http().serve_connection(TokioIo::new(stream), service).await;
        });
        tokio::task::yield_now().await;
    }
}

fn http() -> http1::Builder {
    let mut builder = http1::Builder::new();
    // Half-closing also spares the read that would check, after each request, for a client that left.
    builder.max_buf_size(MAX_HEAD_BYTES).header_read_timeout(None).half_close(true).writev(false);
    builder
}
