//! `postage verify --quarantine`: stores the refused requests that the corrected keys vouch for.

use anyhow::Result;
use postage_client::{Connection, operator::evidence::Quarantined};
use postage_signatures::{Kept, Verdict, Verifier};

use super::{Judge, Tally};
use crate::{
    Status,
    calendar::unix_seconds,
    output::{count, grouped, say},
};

pub async fn recover(
    database: &mut Connection,
    judge: &Judge,
    only: Option<&str>,
    is_dry_run: bool,
) -> Result<Status> {
    let (mut tally, mut after, mut verified) = (Tally::default(), 0, 0);
    while let page @ [.., last] = &database.quarantined(only, after).await?[..] {
        for Quarantined { id, source, received_at, url, query, headers, body } in page {
            let kept = Kept { query: query.clone(), headers: headers.clone(), url: url.clone() };
            let verify = |verifier: &Verifier| {
                verifier.verify_quarantined(&kept, body, unix_seconds(*received_at))
            };
            let outcome = match judge.verdict(source, verify).await? {
                Some(Verdict::Authentic { key_id, kept }) => {
                    let stored = match is_dry_run {
                        true => "not stored in a dry run".into(),
                        false => database.release_quarantined(*id, &key_id, &kept).await?,
                    };
                    verified += i64::from(stored != "replayed");
                    format!("verified with key {key_id}: {stored}")
                }
                Some(Verdict::Refused(refusal)) => format!("still refused: {}", refusal.name()),
                Some(_) => "a set-up request: have the provider send it again".into(),
                None => "its source is not in the config file".into(),
            };
            tally.add(source, &outcome);
        }
        after = last.id;
    }
    let total = tally.total();
    say!("{}, {} verified.", count(total, "quarantined request"), grouped(verified));
    tally.show();
    Ok(Status::well_if(verified == total))
}
