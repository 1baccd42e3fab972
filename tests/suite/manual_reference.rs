//! All that is public is described: in `docs/sql.md`, and in comments that psql shows.

use std::collections::BTreeSet;
use std::fs;

use postage_tests::{Db, repository};

/// Each function as `name(required, optional?)` and each view, with who besides the admin may use it.
const PUBLIC: &str = "
    WITH roles AS (
        SELECT * FROM unnest('{app,relay,sender,reporter,auditor}'::text[]) WITH ORDINALITY r (role, at)
    ), objects (name, users) AS (
        SELECT format('%s(%s)', proname, (
                   SELECT string_agg(name || CASE WHEN at > pronargs - pronargdefaults THEN '?' ELSE '' END, ', ' ORDER BY at)
                   FROM unnest(proargnames[:pronargs]) WITH ORDINALITY a (name, at))),
               ARRAY(SELECT role FROM roles WHERE has_function_privilege('postage_' || role, p.oid, 'EXECUTE') ORDER BY at)
        FROM pg_proc p WHERE pronamespace = 'postage'::regnamespace
        UNION ALL
        SELECT relname::text,
               ARRAY(SELECT role FROM roles WHERE has_table_privilege('postage_' || role, c.oid, 'SELECT') ORDER BY at)
        FROM pg_class c WHERE relnamespace = 'postage'::regnamespace AND relkind = 'v'
    )
    SELECT name, CASE cardinality(users) WHEN 0 THEN 'admin' WHEN 5 THEN 'all' ELSE array_to_string(users, ', ') END
    FROM objects";

const WITHOUT_COMMENT: &str = "
    SELECT oid::regprocedure::text FROM pg_proc
    WHERE pronamespace = 'postage'::regnamespace AND obj_description(oid, 'pg_proc') IS NULL
    UNION ALL
    SELECT oid::regclass::text FROM pg_class
    WHERE relnamespace = 'postage'::regnamespace
      AND coalesce(obj_description(oid, 'pg_class'), obj_description(reltype, 'pg_type')) IS NULL
    UNION ALL
    SELECT c.oid::regclass || '.' || attname FROM pg_class c JOIN pg_attribute ON attrelid = c.oid
    WHERE relnamespace = 'postage'::regnamespace AND col_description(c.oid, attnum) IS NULL";

/// A table row's first two cells, in the form of [`PUBLIC`].
fn entry(row: &str) -> String {
    let cells: Vec<&str> = row.split('|').map(|cell| cell.trim_matches([' ', '`'])).collect();
    let name = match cells[1].trim_end_matches(')').split_once('(') {
        None => cells[1].to_owned(),
        Some((function, arguments)) => {
            let plain = |argument: &str| match argument.split_once(" => ") {
                Some((name, _default)) => format!("{name}?"),
                None => argument.to_owned(),
            };
            let arguments: Vec<String> = arguments.split(", ").map(plain).collect();
            format!("{function}({})", arguments.join(", ").replace("[]", ""))
        }
    };
    format!("{name}|{}", cells[2])
}

#[test]
fn the_reference_has_every_function_and_view_with_its_arguments_and_roles() {
    let page = fs::read_to_string(repository().join("docs/sql.md")).unwrap();
    let tables = page.split("\n\n").filter(|block| {
        block.starts_with("| Function | Roles |") || block.starts_with("| View | Roles |")
    });
    let listed: BTreeSet<String> =
        tables.flat_map(|table| table.lines().skip(2)).map(entry).collect();
    let public: BTreeSet<String> = Db::fresh().column(PUBLIC).into_iter().collect();
    let (missing, stale): (Vec<_>, Vec<_>) =
        (public.difference(&listed).collect(), listed.difference(&public).collect());
    assert!(
        missing.is_empty() && stale.is_empty(),
        "docs/sql.md lacks {missing:#?}\nand should not have {stale:#?}"
    );
}

#[test]
fn every_function_view_type_and_column_has_a_comment() {
    let db = Db::fresh();
    assert_eq!(db.column(WITHOUT_COMMENT), [""; 0], "columns are in sql/94_column_comments.sql");

    db.run("CREATE VIEW postage.bare AS SELECT 1 AS one; CREATE FUNCTION postage.mute() RETURNS int RETURN 1");
    assert_eq!(db.column(WITHOUT_COMMENT), ["postage.mute()", "postage.bare", "postage.bare.one"]);
}
