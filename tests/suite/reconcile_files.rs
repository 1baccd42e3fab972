//! Logs as people save them give what a clean one gives, or a message that names the cause.

use postage_tests::Db;
use postage_tests::cli::Postage;

const CLEAN: &str = "Sid,To,Status,SentDate,NumSegments,Price\nSM1,+4520123456,delivered,2027-03-14T15:04:05Z,2,-0.0079\n";
const READ: &str = "delivered|2027-03-14T15:04:05Z|2|7900";

fn sms() -> (Db, Postage) {
    let db = Db::ready();
    db.run(
        "SELECT postage.create_source('sms', 'twilio');
         SELECT postage.reserve('acme', 'text', 'sms', '+4520123456', 1, reference => 'text');
         SELECT postage.mark_sent('text', 'sms', 'SM1')",
    );
    let postage = Postage::new(&db, "postage_admin");
    (db, postage)
}

/// The line's number, and its kind, time, segments and cost as they were read.
#[track_caller]
fn read(file: impl AsRef<[u8]>, flags: &str) -> (String, String) {
    let (db, postage) = sms();
    postage.write("log", file);
    postage.expect(&format!("reconcile --source sms log {flags}"), 1, &["1 line, 1 matched"]);
    let row = db.rows(
        "SELECT lines #>> '{0,line}', concat_ws('|', lines #>> '{0,kind}', lines #>> '{0,time}', units, cost)
         FROM postage_private.findings WHERE sort = 'delivered_not_charged'",
    );
    (row[0][0].clone(), row[0][1].clone())
}

#[test]
fn every_layout_gives_the_same_line_and_its_true_number() {
    let utf16: Vec<u8> = format!("\u{feff}{}", CLEAN.replace(',', "\t"))
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    assert_eq!(read(utf16, "").1, READ);
    let (header, row) = CLEAN.split_once('\n').unwrap();
    let json = r#"{"sid": "SM1", "to": ["+4520123456"], "status": "delivered", "date_sent": 1805036645, "num_segments": 2, "billing": {"price": -0.0079}}"#;
    for (file, line) in [
        (CLEAN.to_owned(), 2),
        (CLEAN.trim_end().to_owned(), 2),
        (CLEAN.replace('\n', "\r"), 2),
        (format!("\u{feff}{}", CLEAN.replace('\n', "\r\n\r\n")), 3),
        (format!("sep=;\n{}", CLEAN.replace(',', ";").replace("0.0079", "0,0079")), 3),
        (format!("Status report, March\n,,,,,\n\n{CLEAN},,,,,\nTotal,,,,2,-0.0079\n{header}\n"), 5),
        (CLEAN.to_uppercase().replace(',', " | "), 2),
        (format!("Body,{header}\n\"two\nlines, \"\"quoted\"\"\",{row}"), 2),
        (
            CLEAN.replace("+4520123456", "=\"4520123456\"").replace(",2,-0.0079", ",2.0,($0.0079)"),
            2,
        ),
        (CLEAN.replace("-0.0079", "Rs. 0.0079"), 2),
        (format!("\"{}\"\n", CLEAN.trim().replace(',', "\", \"").replace('\n', "\"\n\"")), 2),
        (CLEAN.replace("SentDate", "Date,Time").replace("14T15:04:05Z", "14,15:04:05"), 2),
        (
            format!(
                "\u{feff}Status,{0}\ndelivered,{1}\u{feff}Status,{0}\n",
                header.replace("Status,", ""),
                row.replace("delivered,", "")
            ),
            2,
        ),
        (format!("\r\n{json}\r\n\r\n"), 2),
    ] {
        assert_eq!(read(&file, ""), (line.to_string(), READ.into()), "{file}");
    }
    let german = CLEAN.replace("Sid", "Kennung").replace("Status", "Ergebnis");
    assert_eq!(read(german, "--id-column kennung --status-column Ergebnis").1, READ);
}

#[test]
fn every_spelling_of_a_time_gives_the_same_time() {
    for (time, flags) in [
        ("2027-03-14 15:04:05", ""),
        ("2027-03-14 15:04:05 UTC", ""),
        ("2027-03-14T16:04:05+0100", ""),
        ("Sun, 14 Mar 2027 10:04:05 -0500", ""),
        ("14.03.2027 16:04:05", "--time-zone Europe/Berlin"),
        ("14/03/2027 15:04:05", ""),
        ("3/14/27 3:04:05 PM", ""),
        ("March 14, 2027 at 3:04:05 pm", ""),
        ("2027/03/14 15:04:05", ""),
        ("1805036645000", ""),
        ("46460.6278356", ""),
    ] {
        assert_eq!(
            read(CLEAN.replace("2027-03-14T15:04:05Z", &format!("\"{time}\"")), flags).1,
            READ,
            "{time}"
        );
    }
    let early = CLEAN.replace("2027-03-14T15:04:05Z", "03/04/2027");
    assert!(read(&early, "--date-order dmy").1.contains("2027-04-03T"));
    assert!(
        read(format!("{early},,,03/13/2027,,\n"), "").1.contains("2027-03-04T"),
        "a later date shows the order"
    );
}

#[test]
fn what_is_ambiguous_or_damaged_is_named_and_stores_nothing() {
    let (db, postage) = sms();
    let time = "2027-03-14T15:04:05Z";
    let cases: [(Vec<u8>, &[&str]); 16] = [
        (CLEAN.replace("-0.0079", "#DIV/0!").into(), &["line 2", "#DIV/0! is not a cost"]),
        ("# March\n{\"sid\": \"SM1\", \"status\": \"sent\"}\n".into(), &["line 1", "JSON object"]),
        (CLEAN.replace(time, "03/04/2027").into(), &["line 2", "03/04/2027", "--date-order"]),
        (CLEAN.replace(time, "soon").into(), &["line 2", "soon", "--time-column"]),
        (CLEAN.replace(',', ";").replace("-0.0079", "1,234").into(), &["line 2", "--decimal-mark"]),
        (CLEAN.replace("Price", "Event").into(), &["\"Status\" and \"Event\"", "--status-column"]),
        (CLEAN.replace("Status", "Ergebnis").into(), &["Ergebnis", "--status-column"]),
        (CLEAN.replace("Sid", "Kennung").into(), &["Kennung", "--id-column"]),
        (CLEAN.replace("+4520123456", "4.52012E+09").into(), &["line 2", "spreadsheet"]),
        (CLEAN.replace("0.0079", "0,0079").into(), &["line 2", "7 cells"]),
        (
            format!("{}SM2,,sent,,,\n", CLEAN.replace(",-0", ",\"-0")).into(),
            &["line 2", "never closed"],
        ),
        (format!("{CLEAN}{}", "x".repeat(3 << 20)).into(), &["line 3", "1 MiB"]),
        (b"sid,status,to\nSM1,sent,j\xf8rn@example.com\n".into(), &["line 2", "--encoding"]),
        ("{\"sid\": \"SM1\", \"status\": \"sent\"}\n{\"sid\": ".into(), &["line 2", "JSON object"]),
        (b"\x1f\x8b\x08\0".into(), &["gunzip"]),
        (Vec::new(), &["empty"]),
    ];
    for (file, texts) in cases {
        postage.write("log", file);
        postage.expect("reconcile --source sms log", 2, texts);
    }
    assert_eq!(db.count("postage.reconciliations"), 0);
}

#[test]
fn a_bounces_type_and_a_reference_among_custom_arguments_are_read() {
    let db = Db::ready();
    db.reserve("acme", "m", "1");
    let postage = Postage::new(&db, "postage_admin");
    postage.write("log", "message_id,event,type,unique_args\nx,bounce,blocked,\"{\"\"postage_ref\"\": \"\"m\"\"}\"\n");
    let file = std::fs::File::open(postage.path("log")).unwrap();
    let piped = postage
        .command("reconcile --source sendgrid - --settle outage")
        .stdin(file)
        .output()
        .unwrap();
    assert_eq!(piped.status.code(), Some(0), "{piped:?}");
    db.settle();
    assert_eq!(db.state("m"), "failed|released");
}
