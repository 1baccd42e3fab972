//! `make run`: a cluster and a relay to try things on, whose data is there again the next time.

use std::fs::{self, DirBuilder, Permissions};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use postage_tests::installation::{client_program, give_to_server, server_is_another_user};
use postage_tests::process::SCRATCH_PARENT;
use postage_tests::relay::RelaySetup;
use postage_tests::{Cluster, Db, Relay};

const DATABASE: &str = "postage";
const USUAL_PORT: u16 = 8080;

pub fn run(dir: &Path) -> Result<()> {
    let dir = private_dir(dir).with_context(|| format!("cannot keep data in {}", dir.display()))?;
    let cluster = Cluster::kept_in(&dir.join("data"), &[]);
    let db = database(&cluster);
    let port =
        if std::net::TcpListener::bind(("127.0.0.1", USUAL_PORT)).is_ok() { USUAL_PORT } else { 0 };
    let relay = RelaySetup { port, ..RelaySetup::new(&db) }.start();

    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let mut interrupt =
            tokio::signal::unix::signal(tokio::signal::unix::SignalKind::interrupt())?;
        explain(&db, &relay, &dir);
        interrupt.recv().await;
        Ok(())
    })
}

/// The server's user may be unable to enter root's checkout, so for root `dir` is a link to a
/// directory that it can reach.
fn private_dir(dir: &Path) -> Result<PathBuf> {
    if !dir.exists() {
        if server_is_another_user() {
            let mut builder = tempfile::Builder::new();
            let real = builder.prefix("pg_postage-run-").permissions(Permissions::from_mode(0o700));
            let real = real.tempdir_in(SCRATCH_PARENT)?.keep();
            give_to_server(&real);
            if dir.is_symlink() {
                fs::remove_file(dir)?;
            }
            symlink(real, dir)?;
        } else {
            DirBuilder::new().mode(0o700).create(dir)?;
        }
    }
    Ok(dir.canonicalize()?)
}

fn database(cluster: &Arc<Cluster>) -> Db {
    let admin = cluster.connect("postgres");
    if admin.count(format!("pg_database WHERE datname = '{DATABASE}'")) == 0 {
        admin.run(format!("CREATE DATABASE {DATABASE}"));
    }
    let db = Db::open(cluster, DATABASE);
    db.run("CREATE EXTENSION IF NOT EXISTS pg_postage");
    db.create_sources();
    db
}

fn explain(db: &Db, relay: &Relay, dir: &Path) {
    let psql = client_program("psql");
    println!(
        r#"Postgres and the relay are running. Ctrl-C stops them; the data stays in {dir}.

  database  {url}
  webhooks  http://{hooks}/hooks/resend and /hooks/sendgrid
  metrics   http://{admin}/metrics
  programs  {programs}
  logs      {log}, {socket}/postgres.log

In another terminal, fund a wallet and reserve a message:

  sql() {{ {psql} '{socket_url}' "$@"; }}
  sql -c "SELECT postage.create_wallet('acme')" -c "SELECT postage.top_up('acme', 'invoice-1', 25)"
  sql -c "SELECT * FROM postage.reserve('acme', 'order-1', 'email', 'ada@example.com', 0.10, reference => 'order-1')"

Report its delivery as Resend would (the secret of this run is {secret}):

  body='{{"type":"email.delivered","created_at":"{now}","data":{{"email_id":"e1","to":["ada@example.com"],"tags":{{"postage_ref":"order-1"}}}}}}'
  id=event-1 now=$(date +%s)
  mac=$(printf %s "$id.$now.$body" | openssl dgst -sha256 -binary -mac HMAC -macopt hexkey:{hex} | base64)
  curl -i http://{hooks}/hooks/resend -H "svix-id: $id" -H "svix-timestamp: $now" -H "svix-signature: v1,$mac" -d "$body"

And see what it did:

  sql -c 'TABLE postage.wallets' -c 'TABLE postage.events'"#,
        dir = dir.display(),
        url = db.cluster().tcp_url("postgres", DATABASE),
        socket_url = db.url(),
        psql = psql.get_program().display(),
        hooks = relay.address,
        admin = relay.admin,
        programs = postage_tests::release_dir().display(),
        log = relay.log_path().display(),
        socket = db.cluster().dir().display(),
        secret = relay.keys.resend.shown(),
        hex = hex::encode(relay.keys.resend.0),
        now = jiff::Timestamp::now().strftime("%FT%TZ"),
    );
}
