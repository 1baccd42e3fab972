//! `postage report`: the right figures, on a page that loads nothing and runs nothing.

use postage_tests::Cluster;
use postage_tests::Kind::*;
use postage_tests::cli::Postage;

/// The page's text, with one space for each run of tags and spaces.
fn text(page: &str) -> String {
    let pieces = page.split('<').map(|piece| piece.split_once('>').map_or(piece, |(_, text)| text));
    pieces.flat_map(str::split_whitespace).collect::<Vec<_>>().join(" ")
}

#[test]
fn a_reporter_gets_the_figures_of_a_day_and_a_month_in_the_books_time_zone() {
    let mut db = Cluster::new(&["fsync = off"]).db();
    db.set_clock("2031-03-31 21:30Z");
    let mut db = db.stocked();
    db.run("SELECT postage.set_time_zone('Europe/Berlin')");
    db.reserve("acme", "march", "7");
    db.set_clock("2031-03-31 22:30Z");
    for reference in ["a", "b", "bounced", "dropped", "waiting"] {
        db.reserve("acme", reference, "1.5");
    }
    db.report(&[
        Delivered.of("a"),
        Delivered.of("b"),
        Bounced.of("bounced"),
        Rejected.of("dropped"),
        Accepted.of("waiting"),
    ]);
    let attack = "<script>alert(1)</script><img src=//example.com/x>";
    db.fund(attack, "20");
    db.run(format!(
        "SELECT postage.add_log_lines('sendgrid', 'u', '{{1}}', '{{delivered}}', ARRAY['{attack}']);
         SELECT postage.reconcile_log('sendgrid', 'u')"
    ));
    let postage = Postage::new(&db, "postage_reporter");

    postage.expect("report --day today --output day.html", 0, &[]);
    let page = postage.read("day.html");
    for figures in [
        "Tuesday, 1 April 2031",
        "Reserved 5 100.0% Accepted by the provider 4 80.0% Outcome reported 3 60.0% Delivered 2 40.0% Settled as a charge 2 40.0%",
        "under way 0 2 1 0 1 0 1 1 0 0 0 0 0 0 2 0",
        "email USD 5 7.50 3.00 3.00 0.00 3.00",
        "at the floor USD 20.00 20.00 0.00",
        "1 unknown_here",
    ] {
        assert!(text(&page).contains(figures), "{figures} is not in {}", text(&page));
    }
    assert_eq!(page.matches("&lt;script&gt;").count(), 2);
    assert!(
        !["<script", "<img", "<link", "url(", "@example.com"].iter().any(|bad| page.contains(bad))
    );

    assert!(text(&postage.expect("report", 0, &["Monday, 31 March 2031"])).contains("Reserved 1 "));
    assert!(
        text(&postage.expect("report --month 2031-04", 0, &["April 2031"])).contains("Reserved 5 ")
    );
    db.run("SELECT postage.set_policy('email', 'accepted')");
    db.reserve("acme", "on-acceptance", "1");
    db.report(&[Accepted.of("on-acceptance")]);
    assert!(text(&postage.expect("report --day today", 0, &[])).contains("Settled as a charge 3 "));
    postage.expect("report --month 2030-02", 0, &["No message was reserved"]);
    postage.expect("report --day 31.03.2031", 2, &["such as 2027-03-01"]);
}
