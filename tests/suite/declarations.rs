//! `sql/` declares each function by hand, and the library checks a declaration against its own
//! signature on the first call. Here every one gets that call.

use postage_tests::{Db, SqlError};

const MISMATCH: &str = "PS012";

/// A call of each C function. A strict one is not run for NULL, so it gets empty values.
const CALLS: &str = "
    SELECT format('SELECT %s.%I(%s)', pronamespace::regnamespace, proname, (
        SELECT string_agg(concat(
                   CASE WHEN provariadic <> 0 AND n = pronargs THEN 'VARIADIC ' END,
                   CASE WHEN NOT proisstrict THEN 'NULL' WHEN typcategory IN ('N', 'B') THEN '''0'''
                        WHEN typcategory = 'A' THEN '''{}''' WHEN typcategory = 'D' THEN '''epoch''' ELSE '''''' END,
                   '::', type::regtype), ', ' ORDER BY n)
        FROM unnest(proargtypes) WITH ORDINALITY AS a (type, n) JOIN pg_type t ON t.oid = type))
    FROM pg_proc p JOIN pg_language l ON l.oid = prolang
    WHERE lanname = 'c' AND pronamespace::regnamespace::text LIKE 'postage%' AND prorettype <> 'trigger'::regtype";

/// A broken connection, an internal error or a call that did not resolve proves nothing either.
fn faults(db: &Db) -> Vec<(String, SqlError)> {
    let calls = db.column(CALLS);
    assert!(calls.len() > 30);
    let errors =
        calls.into_iter().filter_map(|call| db.try_run(&call).err().map(|error| (call, error)));
    errors.filter(|(_, error)| error.code == MISMATCH || !error.code.starts_with("PS")).collect()
}

#[test]
fn every_declaration_matches_its_rust_signature() {
    assert_eq!(faults(&Db::ready()), []);
}

#[test]
fn a_wrong_declaration_is_an_error_and_not_a_crash() {
    let db = Db::ready();
    let declare =
        "SELECT format('CREATE FUNCTION postage.%s LANGUAGE c AS %L, %L', $1::text, probin, prosrc)
                   FROM pg_proc WHERE oid = 'postage.segments'::regproc";
    let wrong = [
        "other_type(body integer) RETURNS integer",
        "other_result(body text) RETURNS text",
        "too_few() RETURNS integer",
    ];
    for declaration in wrong {
        let statement: String = db.client().query_one(declare, &[&declaration]).unwrap().get(0);
        db.run(statement);
    }
    assert_eq!(faults(&db).iter().map(|(_, error)| &error.code).collect::<Vec<_>>(), [MISMATCH; 3]);
}

#[test]
fn every_public_function_and_view_has_a_comment() {
    let uncommented = "
        SELECT oid::regprocedure::text FROM pg_proc
        WHERE pronamespace = 'postage'::regnamespace AND obj_description(oid, 'pg_proc') IS NULL
        UNION ALL
        SELECT oid::regclass::text FROM pg_class
        WHERE relnamespace = 'postage'::regnamespace AND relkind = 'v' AND obj_description(oid, 'pg_class') IS NULL";
    assert_eq!(Db::fresh().text(uncommented), "");
}
