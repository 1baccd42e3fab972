//! Setting a test database up for a replay, and watching what it does there.

use super::record;
use crate::{Connection, Error, Parameter, Type};

/// The only wallet that a replay touches.
pub const WALLET: &str = "postage-replay";

pub struct TestMessage<'a> {
    pub reference: &'a str,
    pub provider_message_id: Option<&'a str>,
    pub recipient: &'a str,
}

record!(
    /// All that a source's requests have led to.
    #[derive(PartialEq)]
    Effects { requests: i64, events: i64, transfers: i64, balance: String, held: String }
);

record!(MessageState { reference: String, status: String, charge_state: String, steps: String });

impl Connection {
    /// Whether a message outside [`WALLET`] has one of these references or provider ids.
    pub async fn has_other_messages(
        &mut self,
        references: &[&str],
        ids: &[&str],
    ) -> Result<bool, Error> {
        let sql = "SELECT EXISTS (SELECT 1 FROM postage.messages WHERE wallet IS DISTINCT FROM $3
                                  AND (reference = ANY ($1) OR provider_message_id = ANY ($2)))";
        let parameters: [Parameter; 3] =
            [(&references, Type::TEXT_ARRAY), (&ids, Type::TEXT_ARRAY), (&WALLET, Type::TEXT)];
        Ok(self.call_one(sql, &parameters).await?.try_get(0)?)
    }

    pub async fn open_test_wallet(&mut self) -> Result<(), Error> {
        self.call("SELECT postage.create_wallet($1)", &[(&WALLET, Type::TEXT)]).await?;
        let sql = "SELECT postage.top_up($1, 'opening', 1000000)";
        self.call(sql, &[(&WALLET, Type::TEXT)]).await.map(drop)
    }

    /// Holds 1 for it, unless an earlier replay has.
    pub async fn hold_test_message(
        &mut self,
        source: &str,
        message: &TestMessage<'_>,
    ) -> Result<(), Error> {
        let sql = "
            SELECT postage.import_message($1, $2, 'replay', $3, 1, $2, CASE WHEN $5 IS NOT NULL THEN $4 END, $5)
            WHERE NOT EXISTS (SELECT 1 FROM postage.messages WHERE reference = $2)";
        let parameters: [Parameter; 5] = [
            (&WALLET, Type::TEXT),
            (&message.reference, Type::TEXT),
            (&message.recipient, Type::TEXT),
            (&source, Type::TEXT),
            (&message.provider_message_id, Type::TEXT),
        ];
        self.call(sql, &parameters).await.map(drop)
    }

    pub async fn has_backlog(&mut self, source: &str) -> Result<bool, Error> {
        let sql = "SELECT EXISTS (SELECT 1 FROM postage.backlog WHERE source = $1)";
        Ok(self.call_one(sql, &[(&source, Type::TEXT)]).await?.try_get(0)?)
    }

    pub async fn effects(&mut self, source: &str) -> Result<Effects, Error> {
        let sql = "
            SELECT (SELECT count(*) FROM postage.inbox WHERE source = $1) AS requests,
                   (SELECT count(*) FROM postage.events WHERE source = $1) AS events,
                   (SELECT count(*) FROM postage.ledger WHERE wallet = $2) AS transfers,
                   trim_scale(balance)::text AS balance, trim_scale(held)::text AS held
            FROM postage.wallets WHERE wallet = $2";
        Ok(Effects::read(
            &self.call_one(sql, &[(&source, Type::TEXT), (&WALLET, Type::TEXT)]).await?,
        )?)
    }

    pub async fn message_states(
        &mut self,
        references: &[&str],
    ) -> Result<Vec<MessageState>, Error> {
        let sql = "
            SELECT reference, status, charge_state, string_agg(step, ', ' ORDER BY step <> 'hold', posted_at) AS steps
            FROM postage.messages JOIN postage.ledger USING (reference)
            WHERE reference = ANY ($1) GROUP BY 1, 2, 3 ORDER BY 1";
        self.read(sql, &[(&references, Type::TEXT_ARRAY)], MessageState::read).await
    }
}
