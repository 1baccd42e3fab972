//! Recording a payment with its one receipt. Nothing here touches a wallet.

use postage_core::address::{Address, AddressHash};
use postage_core::moment::Moment;
use postage_core::money::{Amount, Currency};
use postage_core::receipt::Stage;

use super::outbox::{self, Step};
use super::sends::{self, NewSend, Wording};
use crate::changes::Why;
use crate::error::{Error, Result, first_difference};
use crate::installation;
use crate::pg::session;
use crate::pg::statement::statement;
use crate::pg::value::Word;

/// A receipt as a call returns it.
pub struct Receipt {
    pub payment: String,
    pub stage: Stage,
    pub reference: Option<String>,
    pub outcome: &'static str,
}

impl Receipt {
    pub fn current(payment: &str, outcome: &'static str) -> Self {
        // Citus reads the view's parts one after another, and a receipt may move between them.
        let state = (0..8).find_map(|_| statement!(payments, state).first((payment,)));
        let (Word(stage), reference) = state.expect("a recorded payment has a receipt");
        Self { payment: payment.to_owned(), stage, reference, outcome }
    }
}

pub struct Payment<'a> {
    pub id: &'a str,
    pub amount: Amount,
    pub currency: Currency,
    pub recipient: Option<&'a str>,
    pub settled_at: Moment,
    pub initiated_by: Option<&'a str>,
    pub wallet: Option<&'a str>,
    pub wording: Wording,
    pub origin: &'static str,
}

type FirstTerms =
    (Amount, String, Moment, Option<String>, Option<String>, Option<AddressHash>, Option<[u8; 32]>);

impl Payment<'_> {
    /// An error means that the payment was recorded before on other terms, and nothing was written.
    pub fn record(&self) -> Result<Receipt> {
        let first_terms = || statement!(payments, first_terms).first((self.id,));
        if let Some(first) = first_terms() {
            return self.repeat(first);
        }
        let (stamp, why) = (installation::stamp(), Why::default());
        let reference = sends::new_reference(stamp);
        let added = statement!(payments, add).run((
            stamp,
            self.settled_at,
            self.amount,
            self.id,
            self.currency.as_str(),
            self.wallet,
            self.origin,
            self.initiated_by,
            why.actor(),
            &reference,
        ));
        if added == 0 {
            return self.repeat(first_terms().expect("the insert waited for the other's commit"));
        }
        statement!(payments, remove_unreadable).run((vec![self.id],));
        let send = NewSend {
            stamp,
            reference: &reference,
            payment: self.id,
            wallet: self.wallet,
            recipient: sends::recipient(self.recipient),
            wording: &self.wording,
            request: self.wording.digest(&reference),
            key: None,
            why: &why,
        };
        let stage = if send.queue() { Stage::Queued } else { Stage::Waiting };
        let payment = self.id.to_owned();
        Ok(Receipt { payment, stage, reference: Some(reference), outcome: "recorded" })
    }

    /// Who asks is no part of the terms: a webhook and a nightly job may both report one payment.
    fn repeat(&self, first: FirstTerms) -> Result<Receipt> {
        let (amount, currency, settled_at, wallet, reference, recipient, request) = first;
        let address = Address::parse(sends::recipient(self.recipient));
        // An imported payment has no more than its amount to compare.
        let same = |is_same: &dyn Fn(&str) -> bool| reference.as_deref().is_none_or(is_same);
        let is_default_time = self.settled_at == session::transaction_start();
        if let Some(argument) = first_difference([
            ("amount", amount == self.amount),
            ("currency", currency == self.currency.as_str()),
            ("recipient", same(&|reference| recipient == Some(address.hash(reference)))),
            ("settled_at", same(&|_| is_default_time || settled_at == self.settled_at)),
            ("wallet", same(&|_| wallet.as_deref() == self.wallet)),
            ("content", same(&|reference| request == Some(self.wording.digest(reference)))),
        ]) {
            return Err(Error::reused("this payment's id", argument).hint(
                "A payment has one receipt. To send it again or elsewhere, use postage.resend_receipt.",
            ));
        }
        self.note_repeat("the payment already had its receipt, so no second one was made");
        Ok(Receipt::current(self.id, "repeated"))
    }

    pub fn note_repeat(&self, reason: &str) {
        let step = Step {
            payment: self.id.to_owned(),
            reference: None,
            name: "repeated",
            reason: reason.into(),
        };
        outbox::record_steps(&[step], &session::actor(self.initiated_by));
    }
}
