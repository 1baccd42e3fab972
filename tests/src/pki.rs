//! Keys and certificates made by the `openssl` command, as an operator would make them.

use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::path::{Path, PathBuf};
use std::process::Command;

use rustls::{ClientConnection, StreamOwned};
use tempfile::TempDir;

use crate::PATIENCE;
use crate::http::{Request, Response};
use crate::process::{output, scratch_dir};

pub const P256: &str = "-algorithm EC -pkeyopt ec_paramgen_curve:P-256";
pub const ED25519: &str = "-algorithm ED25519";
pub const RSA: &str = "-algorithm RSA";

/// Runs `openssl` in `dir`; `arguments` are split at spaces.
pub fn openssl(dir: &Path, arguments: &str) -> String {
    output(Command::new("openssl").current_dir(dir).args(arguments.split_whitespace()))
}

/// All in PEM.
#[derive(Clone)]
pub struct KeyPair {
    pub private: String,
    pub public: String,
    /// Self-signed.
    pub certificate: String,
}

impl KeyPair {
    pub fn new(algorithm: &str) -> Self {
        let dir = scratch_dir();
        let run = |arguments: &str| openssl(dir.path(), arguments);
        run(&format!("genpkey {algorithm} -out key"));
        Self {
            private: run("pkey -in key"),
            public: run("pkey -in key -pubout"),
            certificate: run("req -x509 -key key -subj /CN=test"),
        }
    }
}

/// A certificate authority.
pub struct Authority {
    dir: TempDir,
}

pub struct Identity {
    pub certificate: PathBuf,
    pub key: PathBuf,
}

impl Authority {
    pub fn random() -> Self {
        let dir = scratch_dir();
        openssl(dir.path(), &format!("genpkey {P256} -out ca.key"));
        openssl(dir.path(), "req -x509 -key ca.key -subj /CN=authority -out ca.pem");
        Self { dir }
    }

    pub fn certificate(&self) -> PathBuf {
        self.dir.path().join("ca.pem")
    }

    pub fn issue(&self, host: &str) -> Identity {
        let signed = "-CA ca.pem -CAkey ca.key -addext basicConstraints=CA:FALSE";
        self.identity(host, &format!("{signed} -addext subjectAltName=DNS:{host}"))
    }

    /// As the Postgres manual makes one: self-signed, with a common name and no other.
    pub fn self_signed(&self, host: &str) -> Identity {
        self.identity(host, "")
    }

    fn identity(&self, host: &str, options: &str) -> Identity {
        let (dir, name) = (self.dir.path(), fastrand::u64(..));
        openssl(dir, &format!("genpkey {P256} -out {name}.key"));
        openssl(
            dir,
            &format!("req -x509 -key {name}.key -subj /CN={host} {options} -out {name}.pem"),
        );
        Identity {
            certificate: dir.join(format!("{name}.pem")),
            key: dir.join(format!("{name}.key")),
        }
    }

    /// Connects to `localhost` at `to`, trusting this authority alone.
    pub fn connect(&self, to: SocketAddr) -> io::Result<Https> {
        let config =
            postage_client::tls::client_config(Some(&self.certificate())).expect("the root");
        let name = "localhost".try_into().expect("a host name");
        let connection = ClientConnection::new(config, name).map_err(io::Error::other)?;
        let mut stream = StreamOwned::new(connection, TcpStream::connect(to)?);
        stream.sock.set_read_timeout(Some(PATIENCE))?;
        stream.conn.complete_io(&mut stream.sock)?;
        Ok(Https(stream))
    }
}

pub struct Https(StreamOwned<ClientConnection, TcpStream>);

impl Https {
    pub fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.0.write_all(bytes)
    }

    pub fn send(&mut self, request: &Request) -> io::Result<Response> {
        self.write(&request.to_bytes())?;
        let mut received = Vec::new();
        loop {
            let mut byte = [0];
            self.0.read_exact(&mut byte)?;
            received.extend(byte);
            if let Some(response) = Response::parse(&received)? {
                return Ok(response);
            }
        }
    }
}
