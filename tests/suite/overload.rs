//! More than the relay can take, all on loopback and bounded in count.

use std::fs;
use std::io::Write;
use std::net::TcpStream;

use postage_tests::http::{Request, Response};
use postage_tests::pki::{Authority, Identity};
use postage_tests::relay::RelaySetup;
use postage_tests::{Db, Kind, Relay, eventually, in_parallel, webhook};

use crate::relay_admin::{metric, wait_for_metric};
use crate::relay_database::{patient, stall, wait_until_ingest_waits};

const MIB: usize = 1 << 20;

fn start(setup: &RelaySetup) -> Relay {
    let files = rlimit::increase_nofile_limit(16_384).unwrap();
    assert!(files >= 16_384, "these tests need a `ulimit -Hn` of 16384 or more");
    setup.start()
}

#[track_caller]
fn assert_stayed_small(relay: &Relay) {
    let status = fs::read_to_string(format!("/proc/{}/status", relay.process.pid())).unwrap();
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
    let kib: usize = peak.trim_end_matches("kB").trim().parse().unwrap();
    println!("the relay's peak was {} MiB", kib >> 10);
    assert!(kib << 10 < 256 * MIB, "{peak}");
}

/// Opens a connection and sends `bytes`, unless the relay hangs up first.
fn begin(relay: &Relay, bytes: &[u8]) -> TcpStream {
    let mut stream = TcpStream::connect(relay.address).unwrap();
    let _ = stream.write_all(bytes);
    stream
}

/// The head of a request for `declared` bytes, and the first `sent` of them.
fn unfinished(source: &str, declared: usize, sent: usize) -> Vec<u8> {
    let head = format!("POST /hooks/{source} HTTP/1.1\r\ncontent-length: {declared}\r\n\r\n");
    [head.as_bytes(), &vec![b' '; sent]].concat()
}

fn batch(relay: &Relay, bytes: usize) -> Request {
    let mut body = webhook::sendgrid(&[Kind::Delivered.of("m1")]).into_bytes();
    body.resize(bytes, b' ');
    relay.keys.sendgrid.sign("sendgrid", body)
}

#[test]
fn five_thousand_idle_and_dribbling_connections_lock_nobody_out() {
    let db = Db::ready();
    let relay = start(&patient(&db, 120));
    let endless_head = format!("POST /hooks/resend HTTP/1.1\r\nx: {}", "x".repeat(15_000));
    let openings = [
        Vec::new(),
        endless_head.into_bytes(),
        unfinished("resend", 10 * MIB, 16_000),
        unfinished("sendgrid", 10 * MIB, 100_000),
    ];
    let mut held = Vec::new();
    for n in 0..5_000 {
        held.push(begin(&relay, &openings[n % openings.len()]));
        if n % 250 == 0 {
            assert_eq!(relay.resend(&Kind::Delivered.of("m1")), 200);
        }
    }
    for stream in &mut held {
        let _ = stream.write_all(b" ");
    }
    assert_eq!(relay.resend(&Kind::Delivered.of("m1")), 200);
    eventually("a large batch is taken", || relay.send(&batch(&relay, MIB)).status == 200);
    assert!(metric(&relay, "connections") <= 2048);
    assert_stayed_small(&relay);

    drop(held);
    wait_for_metric(&relay, "connections", 0);
    wait_for_metric(&relay, "body_bytes", 0);
}

#[test]
fn unfinished_handshakes_and_requests_over_https_stay_small_too() {
    let (db, authority) = (Db::ready(), Authority::random());
    let Identity { certificate, key } = authority.issue("localhost");
    let mut setup = patient(&db, 120);
    setup
        .config
        .insert_str(0, &format!("tls = {{ certificate = {certificate:?}, key = {key:?} }}\n"));
    let relay = start(&setup);
    let honest = |bytes| {
        authority.connect(relay.address).unwrap().send(&batch(&relay, bytes)).unwrap().status
    };
    // The largest bodies first, so that the buffers which they leave behind count too.
    assert_eq!(in_parallel(2, |_| honest(10 * MIB)), [200; 2]);

    // Four full records of a hello that claims the greatest length allowed.
    let mut record = [&[22, 3, 1, 0x3f, 0][..], &[0; 0x3f00]].concat();
    record[5..9].copy_from_slice(&[1, 0, 0xff, 0xf0]);
    let hello = record.repeat(4);
    let _handshakes: Vec<_> = (0..2_500).map(|_| begin(&relay, &hello)).collect();
    assert_eq!(honest(10_000), 200);

    let openings =
        [("resend", 16_000), ("resend", 40_000), ("sendgrid", 16_000), ("sendgrid", 40_000)]
            .map(|(source, sent)| unfinished(source, 10 * MIB, sent));
    let mut uploads = Vec::new();
    for opening in openings.iter().cycle().take(2_500) {
        uploads.push(authority.connect(relay.address).unwrap());
        let _ = uploads.last_mut().unwrap().write(opening);
    }
    assert_eq!(honest(10_000), 200);
    assert_stayed_small(&relay);
}

#[test]
fn oversized_and_endless_requests_are_refused_before_they_end() {
    let db = Db::ready();
    let relay = start(&patient(&db, 120));
    let answer = |bytes: &[u8]| Response::read(&mut begin(&relay, bytes)).unwrap().status;
    assert_eq!(answer(&unfinished("resend", 10 * MIB + 1, 0)), 413);
    assert_eq!(answer(&unfinished("resend", 1 << 60, 0)), 413);
    assert_eq!(
        answer(format!("POST /hooks/resend HTTP/1.1\r\nx: {}", "x".repeat(MIB)).as_bytes()),
        431
    );

    let chunks = format!("{MIB:x}\r\n{}\r\n", " ".repeat(MIB)).repeat(11);
    let endless =
        format!("POST /hooks/resend HTTP/1.1\r\ntransfer-encoding: chunked\r\n\r\n{chunks}");
    assert_eq!(answer(endless.as_bytes()), 413);
    // At once they also meet the limit on memory, where a slow one is closed unanswered.
    for status in
        in_parallel(32, |_| Response::read(&mut begin(&relay, endless.as_bytes()))).iter().flatten()
    {
        assert!(matches!(status.status, 413 | 503), "{status:?}");
    }

    wait_for_metric(&relay, "body_bytes", 0);
    assert_eq!(relay.send(&batch(&relay, 10 * MIB)).status, 200);
    assert_stayed_small(&relay);
}

#[test]
fn deep_nesting_and_endless_forms_are_only_refused() {
    use postage_signatures::Provider::*;
    use postage_tests::account::{Account, Sample, serving};

    let (accounts, db) =
        ([Mailgun, Ses, VonageSms, Twilio, Mandrill].map(Account::new), Db::fresh());
    let relay = start(&serving(&db, &accounts));
    for account in &accounts {
        let genuine = account.sign(&Sample::load(account.provider(), "delivered"));
        for body in [
            format!("{{\"a\":{}", "[".repeat(9 * MIB)),
            "{\"a\":".repeat(MIB),
            "a&".repeat(4 * MIB),
        ] {
            assert_eq!(relay.send(&Request { body: body.into(), ..genuine.clone() }).status, 401);
        }
    }
    assert_stayed_small(&relay);
}

#[test]
fn stalled_uploads_starve_neither_another_source_nor_their_own() {
    let db = Db::ready();
    let relay = start(&patient(&db, 120));
    let flood = |source| -> Vec<_> {
        (0..16).map(|_| begin(&relay, &unfinished(source, 4 * MIB, 3 * MIB))).collect()
    };
    let _held = flood("resend");
    assert_eq!(relay.send(&batch(&relay, 10 * MIB)).status, 200);

    let _held = flood("sendgrid");
    assert_eq!(relay.send(&batch(&relay, 10_000)).status, 200);
    eventually("a large batch is taken", || relay.send(&batch(&relay, 10 * MIB)).status == 200);
    assert_stayed_small(&relay);
}

#[test]
fn a_source_that_outruns_the_database_is_refused_and_another_is_not() {
    let db = Db::ready();
    let relay = start(&patient(&db, 120));
    let stalled = stall(&db);
    let post = |n: usize| {
        begin(&relay, &relay.keys.resend.sign("resend", &n.to_string(), "{}").to_bytes())
    };
    let mut flood = Vec::new();
    for n in 0..2 {
        flood.push(post(n));
        wait_until_ingest_waits(&db, n + 1);
    }
    flood.extend((2..1_500).map(post));
    // Two are being committed and 1,024 may wait. The rest hear so while the database still stalls.
    wait_for_metric(&relay, "requests_total{source=\"resend\",outcome=\"overloaded\"}", 474);

    let mut other = begin(&relay, &batch(&relay, 10_000).to_bytes());
    drop(stalled);
    assert_eq!(Response::read(&mut other).unwrap().status, 200);
    let answers: Vec<_> = flood.iter_mut().map(|stream| Response::read(stream).unwrap()).collect();
    let taken = answers.iter().filter(|answer| answer.status == 200).count();
    let told_to_retry =
        answers.iter().filter(|a| a.status == 503 && a.header("retry-after").is_some());
    assert_eq!((taken, told_to_retry.count()), (1_026, 474));
    assert_eq!(db.count("postage.inbox"), 1_027);
}
