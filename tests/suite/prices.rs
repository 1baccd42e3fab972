//! The rate card, phone numbers and SMS parts.

use postage_tests::{Cluster, Db, Kind, public_fixtures, quote};

fn with_rate_card(db: Db) -> Db {
    db.fund("partner", "100");
    db.run(
        "SELECT postage.set_price('email', 0.001);
         SELECT postage.set_price('sms', 0.04, '45');
         SELECT postage.set_price('sms', 0.06, '4520');
         SELECT postage.set_price('sms', 0.01, '+1');
         SELECT postage.set_price('sms', 0.03, '45', wallet => 'partner')",
    );
    db
}

fn price(db: &Db, wallet: &str, number: &str) -> String {
    db.text(format!(
        "SELECT trim_scale(amount) FROM postage.quote('{wallet}', 'sms', {})",
        quote(number)
    ))
}

#[test]
fn the_longest_prefix_wins_and_a_wallets_own_price_before_it() {
    let db = with_rate_card(Db::ready());
    assert_eq!(
        ["+4520123456", "+4530123456", "+12025550123"].map(|n| price(&db, "acme", n)),
        ["0.06", "0.04", "0.01"]
    );
    assert_eq!(["+4530123456", "+12025550123"].map(|n| price(&db, "partner", n)), ["0.03", "0.01"]);
    assert_eq!(db.count("postage.messages"), 0);

    db.run("SELECT postage.end_price('sms', '4520')");
    assert_eq!(price(&db, "acme", "+4520123456"), "0.04");
}

#[test]
fn a_price_is_fixed_at_reserve_and_multiplied_by_the_units() {
    let db = with_rate_card(Db::ready());
    let reserve = "SELECT trim_scale(amount), outcome FROM postage.reserve('acme', 'k', 'sms', '+4530123456', units => 3, reference => 'm')";
    assert_eq!(db.text(reserve), "0.12|reserved");
    db.run("SELECT postage.set_price('sms', 9, '45')");
    assert_eq!(db.text(reserve), "0.12|repeated");
    db.report(&[Kind::Delivered.of("m").to("+4530123456")]);
    assert_eq!(db.wallet("acme"), "99.88|0|99.88");
    let total = "SELECT trim_scale(amount) FROM postage.reserve('acme', 'total', 'sms', '+4530123456', 0.5, units => 3)";
    assert_eq!(db.text(total), "0.5");
}

#[test]
fn a_future_price_starts_on_its_date() {
    let mut db = Cluster::new(&["fsync = off"]).db();
    db.set_clock("2031-01-31 12:00Z");
    db = with_rate_card(db.stocked());
    db.run("SELECT postage.set_price('sms', 0.05, '45', starts_at => '2031-02-01')");
    let at = |time| {
        format!(
            "SELECT trim_scale(amount) FROM postage.quote('acme', 'sms', '+4530123456', at => '{time}')"
        )
    };
    assert_eq!(
        [db.text(at("2031-01-31 23:59:59.999999")), db.text(at("2031-02-01"))],
        ["0.04", "0.05"]
    );

    db.run("SELECT postage.reserve('acme', 'january', 'sms', '+4530123456')");
    db.set_clock("2031-02-01 00:00Z");
    db.run("SELECT postage.reserve('acme', 'february', 'sms', '+4530123456')");
    assert_eq!(
        db.text("SELECT trim_scale(amount) FROM postage.messages ORDER BY reserved_at"),
        "0.04\n0.05"
    );
}

#[test]
fn a_session_sees_a_price_that_another_has_just_set() {
    let db = with_rate_card(Db::ready());
    let reserve = |key| {
        db.text(format!("SELECT trim_scale(amount) FROM postage.reserve('acme', '{key}', 'email', 'a@example.com')"))
    };
    db.run("BEGIN");
    assert_eq!(reserve("before"), "0.001");
    db.run("COMMIT");
    db.connect().run("SELECT postage.set_price('email', 0.002)");
    assert_eq!(reserve("after"), "0.002");
}

#[test]
fn a_missing_price_is_an_error_and_a_zero_one_is_free() {
    let db = with_rate_card(Db::ready());
    let error = db.error("SELECT postage.reserve('acme', 'k', 'sms', '+447700900123')");
    assert_eq!(error.code, "PS008");
    assert!(
        error.said().contains("sms")
            && error.said().contains("44")
            && !error.said().contains("7700"),
        "{error:?}"
    );
    let error = db.error("SELECT postage.quote('acme', 'pigeon', 'ada@example.com')");
    assert!(
        error.code == "PS008" && error.said().contains("pigeon") && !error.said().contains("ada"),
        "{error:?}"
    );

    db.run(
        "SELECT postage.create_wallet('euro', 'EUR', 0); SELECT postage.top_up('euro', 'k', 10)",
    );
    assert_eq!(
        db.error("SELECT postage.reserve('euro', 'k', 'email', 'a@example.com')").code,
        "PS008"
    );
    db.run("SELECT postage.set_price('email', 0, currency => 'EUR')");
    db.run("SELECT postage.reserve('euro', 'k', 'email', 'm@example.com', reference => 'm')");
    db.report(&[Kind::Delivered.of("m")]);
    assert_eq!([db.state("m"), db.wallet("euro")], ["delivered|captured", "10|0|10"]);
    db.assert_sound();
}

#[test]
fn a_number_prices_the_same_however_it_is_typed() {
    let db = with_rate_card(Db::ready());
    for typed in [
        "+45 20 12-34 56",
        "004520123456",
        "(+45) 2012.3456",
        " +4520123456\r\n",
        "+45\u{a0}20\u{2011}123456",
        "\u{202a}+45 20123456\u{202c}",
        "tel:+4520123456",
    ] {
        assert_eq!(price(&db, "acme", typed), "0.06", "{typed:?}");
    }
    let reserve = |typed| {
        db.text(format!("SELECT outcome FROM postage.reserve('acme', 'k', 'sms', '{typed}')"))
    };
    assert_eq!([reserve("+4520123456"), reserve("0045 20 12 34 56")], ["reserved", "repeated"]);
}

#[test]
fn an_ambiguous_number_is_refused_rather_than_priced_at_the_default() {
    let db = with_rate_card(Db::ready());
    db.run("SELECT postage.set_price('sms', 0.001)");
    for typed in [
        "020 1234 5678",
        "20 12 34 56",
        "(202) 555-0123",
        "4.52012E+09",
        "+45",
        "+4520123456789012",
    ] {
        let error = db.error(format!("SELECT postage.reserve('acme', 'k', 'sms', '{typed}')"));
        assert_eq!(error.code, "PS003", "{typed}: {error:?}");
        assert!(
            error.said().contains("country") || error.said().contains("digits"),
            "{typed}: {error:?}"
        );
    }
}

fn segments(db: &Db, text: &str) -> i32 {
    db.client().query_one("SELECT postage.segments($1)", &[&text]).unwrap().get(0)
}

#[test]
fn sms_parts_are_packed_as_carriers_pack_them() {
    let db = Db::fresh();
    let (a, ya) = (|n| "a".repeat(n), |n| "я".repeat(n));
    for (text, parts) in [
        (a(1), 1),
        (a(160), 1),
        (a(161), 2),
        (a(306), 2),
        (a(307), 3),
        (a(158) + "€", 1),
        (a(159) + "€", 2),
        (a(152) + "€" + &a(152), 3),
        (ya(70), 1),
        (ya(71), 2),
        (ya(134), 2),
        (ya(135), 3),
        (a(70) + "`", 2),
        (ya(68) + "😀", 1),
        (ya(66) + "😀" + &ya(66), 3),
    ] {
        assert_eq!(segments(&db, &text), parts, "{text}");
    }
    assert_eq!(db.text("SELECT * FROM postage.sms_encoding('5 €')"), "gsm7|4|1");

    let Some(folder) = public_fixtures() else { return };
    let published = std::fs::read(folder.join("segments/segment-vectors.json")).unwrap();
    for vector in serde_json::from_slice::<Vec<serde_json::Value>>(&published).unwrap() {
        assert_eq!(vector["segments"], segments(&db, vector["text"].as_str().unwrap()), "{vector}");
    }
}
