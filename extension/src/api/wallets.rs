//! A wallet's life, and the transfers that concern no message.

use postage_core::Vocabulary;
use postage_core::ids::WalletId;
use postage_core::moment::Moment;
use postage_core::money::{Amount, Money};
use postage_core::wallet::{Account, Cause, Posting, Step, WalletState};
use serde_json::{Value, json};

use crate::changes::Why;
use crate::error::{Code, Error, Result, first_difference, quoted};
use crate::export::export;
use crate::ledger::{self, Ledger, Note, Transfer};
use crate::pg::function::Row;
use crate::pg::session;
use crate::pg::statement::statement;
use crate::pg::value::{Decimal, Json, Word};
use crate::receipts::intent::Payment;
use crate::receipts::sends::Wording;
use crate::wallets::Wallet;
use crate::{input, installation};

export! {
    create_wallet(wallet, currency, floor);
    import_wallet(wallet, opening_balance, currency, floor);
    top_up(wallet, idempotency_key, amount, receipt_to, initiated_by);
    adjust(wallet, idempotency_key, amount, reason, changed_by);
    chargeback(wallet, idempotency_key, amount, reason, changed_by);
    pay_out(wallet, idempotency_key, amount, reason, changed_by);
    set_floor(wallet, floor, reason, changed_by);
    set_low_balance(wallet, low_balance, reason, changed_by);
    freeze_wallet(wallet, reason, changed_by);
    unfreeze_wallet(wallet, reason, changed_by);
    close_wallet(wallet, reason, changed_by);
}

type State = Row<(String, String, Money, Money, Money, Money, Word<WalletState>, &'static str)>;

fn finish(wallet: Wallet, ledger: Ledger, outcome: &'static str) -> State {
    let totals = wallet.totals(&ledger);
    ledger.save();
    let Wallet { name, currency, floor, state, .. } = wallet;
    Row((
        name,
        currency,
        totals.balance,
        totals.held,
        totals.available(),
        floor,
        Word(state),
        outcome,
    ))
}

fn create_wallet(wallet: String, currency: String, floor: Option<Decimal>) -> Result<State> {
    open(&wallet, &currency, floor, None)
}

fn import_wallet(
    wallet: String,
    opening_balance: Money,
    currency: String,
    floor: Option<Decimal>,
) -> Result<State> {
    open(
        &wallet,
        &currency,
        floor,
        Some(signed("opening_balance", Step::Opening, opening_balance)?),
    )
}

fn open(
    name: &str,
    currency: &str,
    floor: Option<Decimal>,
    opening: Option<(Posting, Amount)>,
) -> Result<State> {
    let (name, currency) = (input::name("wallet", name)?, input::currency(currency)?);
    let floor = floor.map(|floor| floor.0.into()).or(currency.default_floor()).ok_or_else(|| {
        Error::invalid(format!("a wallet in {} must state its floor", currency.as_str()))
            .hint("Pass floor => the amount that must stay available to absorb late charges; 0 is allowed.")
    })?;
    installation::activate()?;
    let id = WalletId::of(name);
    // Keeps `close_period`, which cannot see this wallet yet, waiting until it can.
    statement!(installation, share).run(());
    let (closed_until,): (Option<Moment>,) = statement!(installation, closed_until).one(());
    let now = session::clock().max(closed_until.unwrap_or(Moment(0)));
    let is_new =
        statement!(wallets, add).run((id, now, WalletState::Open, name, currency.as_str(), floor))
            == 1;
    if is_new {
        ledger::open_lanes(id, now);
    }
    let (wallet, mut ledger) = Wallet::lock(name)?;
    if is_new {
        let why = Why::default();
        why.record(
            "create_wallet",
            Some(name),
            None,
            json!({ "currency": currency.as_str(), "floor": floor.to_string() }),
        );
        if let Some((posting, amount)) = opening {
            ledger.post(id, transfer(posting, amount, None, &why));
        }
        return Ok(finish(wallet, ledger, "created"));
    }
    let (first_floor,): (Money,) = statement!(wallets, first_floor).one((name,));
    let opened: Option<(Account, Account, Amount)> = statement!(transfers, opening).first((id,));
    match first_difference([
        ("currency", wallet.currency == currency.as_str()),
        ("floor", first_floor == floor),
        (
            "opening balance",
            opened == opening.map(|(posting, amount)| (posting.debit, posting.credit, amount)),
        ),
    ]) {
        Some(argument) => {
            Err(Error::reused(&format!("the wallet name {}", quoted(name)), argument))
        }
        None => Ok(finish(wallet, ledger, "repeated")),
    }
}

fn signed(argument: &str, step: Step, sum: Money) -> Result<(Posting, Amount)> {
    let amount = Amount::try_from(sum.abs())
        .map_err(|fault| Error::invalid(format!("{argument} {fault}")))?;
    Ok((if sum < Money::ZERO { Posting::of(step).reversed() } else { Posting::of(step) }, amount))
}

fn transfer(posting: Posting, amount: Amount, key: Option<&str>, why: &Why) -> Transfer {
    let note = Note {
        idempotency_key: key.map(str::to_owned),
        reason: why.reason.clone(),
        posted_by: why.actor(),
    };
    Transfer {
        posting,
        amount,
        cause: Cause::Call,
        message: None,
        fingerprint_head: None,
        note: Some(note.into()),
    }
}

fn top_up(
    wallet: String,
    key: String,
    Decimal(amount): Decimal,
    receipt_to: Option<String>,
    initiated_by: Option<String>,
) -> Result<State> {
    let initiated_by =
        initiated_by.as_deref().map(|by| input::name("initiated_by", by)).transpose()?;
    let why = Why::new(None, initiated_by.map(str::to_owned))?;
    let state = post(&wallet, &key, (Posting::of(Step::TopUp), amount), why)?;
    if let Some(recipient) = &receipt_to {
        let data = Json::from(json!({ "description": format!("Top-up of {wallet}") }));
        let payment = Payment {
            // Escaped, so that no two wallets and keys spell the same id.
            id: &format!("top_up/{}/{key}", wallet.replace('%', "%25").replace('/', "%2F")),
            amount,
            currency: input::currency(&state.0.1)?,
            recipient: Some(recipient),
            settled_at: session::transaction_start(),
            initiated_by,
            wallet: None,
            wording: Wording::new(None, Some(data), None, None, None)?,
            origin: "top_up",
        };
        payment.record()?;
    }
    Ok(state)
}

fn adjust(
    wallet: String,
    key: String,
    amount: Money,
    reason: String,
    by: Option<String>,
) -> Result<State> {
    post(&wallet, &key, signed("amount", Step::Adjust, amount)?, Why::new(reason, by)?)
}

fn chargeback(
    wallet: String,
    key: String,
    amount: Decimal,
    reason: String,
    by: Option<String>,
) -> Result<State> {
    post(&wallet, &key, (Posting::of(Step::Chargeback), amount.0), Why::new(reason, by)?)
}

fn pay_out(
    wallet: String,
    key: String,
    amount: Decimal,
    reason: String,
    by: Option<String>,
) -> Result<State> {
    post(&wallet, &key, (Posting::of(Step::Payout), amount.0), Why::new(reason, by)?)
}

fn post(wallet: &str, key: &str, (posting, amount): (Posting, Amount), why: Why) -> Result<State> {
    let key = input::name("idempotency_key", key)?;
    if amount == Amount::ZERO {
        return Err(Error::invalid("amount must not be zero"));
    }
    installation::writable()?;
    let (wallet, mut ledger) = Wallet::lock(wallet)?;
    let before: Option<(Step, Account, Amount, Option<String>)> =
        statement!(transfers, with_key).first((wallet.id, key));
    if let Some((step, debit, first_amount, reason)) = before {
        return match first_difference([
            ("function", step == posting.step),
            ("amount", (debit, first_amount) == (posting.debit, amount)),
            ("reason", reason == why.reason),
        ]) {
            Some(argument) => Err(Error::reused("this idempotency key", argument)),
            None => Ok(finish(wallet, ledger, "repeated")),
        };
    }
    match posting.step {
        // A closed wallet can still be left with a debt or a refund, and those can be cleared.
        Step::TopUp if wallet.totals(&ledger).balance >= Money::ZERO => {
            wallet.require_not_closed()?
        }
        Step::Payout if wallet.state != WalletState::Closed => wallet.require_open()?,
        _ => {}
    }
    wallet.require_funds(&ledger, posting, amount)?;
    ledger.post(wallet.id, transfer(posting, amount, Some(key), &why));
    Ok(finish(wallet, ledger, "posted"))
}

/// Changes one of a wallet's terms. `edit` returns that term's value before and after.
fn change(
    action: &str,
    wallet: &str,
    why: Why,
    edit: impl FnOnce(&mut Wallet, &Ledger) -> Result<[Value; 2]>,
) -> Result<State> {
    installation::writable()?;
    let (mut wallet, mut ledger) = Wallet::lock(wallet)?;
    let [from, to] = edit(&mut wallet, &ledger)?;
    if from == to {
        return Ok(finish(wallet, ledger, "repeated"));
    }
    ledger.change_terms(wallet.id);
    statement!(wallets, save).run((wallet.id, wallet.floor, wallet.low_balance, wallet.state));
    why.record(action, Some(&wallet.name), None, json!({ "from": from, "to": to }));
    Ok(finish(wallet, ledger, "changed"))
}

fn set_floor(wallet: String, floor: Decimal, reason: String, by: Option<String>) -> Result<State> {
    change("set_floor", &wallet, Why::new(reason, by)?, |wallet, _| {
        let before = std::mem::replace(&mut wallet.floor, floor.0.into());
        Ok([before, wallet.floor].map(|floor| json!(floor.to_string())))
    })
}

fn set_low_balance(
    wallet: String,
    level: Option<Decimal>,
    reason: String,
    by: Option<String>,
) -> Result<State> {
    change("set_low_balance", &wallet, Why::new(reason, by)?, |wallet, _| {
        let before = std::mem::replace(&mut wallet.low_balance, level.map(|level| level.0.into()));
        Ok([before, wallet.low_balance].map(|level| json!(level.map(|level| level.to_string()))))
    })
}

fn set_state(wallet: &mut Wallet, state: WalletState) -> Result<[Value; 2]> {
    if state != WalletState::Closed {
        wallet.require_not_closed()?;
    }
    Ok([std::mem::replace(&mut wallet.state, state), state].map(|state| json!(state.name())))
}

fn freeze_wallet(wallet: String, reason: String, by: Option<String>) -> Result<State> {
    change("freeze_wallet", &wallet, Why::new(reason, by)?, |wallet, _| {
        set_state(wallet, WalletState::Frozen)
    })
}

fn unfreeze_wallet(wallet: String, reason: String, by: Option<String>) -> Result<State> {
    change("unfreeze_wallet", &wallet, Why::new(reason, by)?, |wallet, _| {
        set_state(wallet, WalletState::Open)
    })
}

fn close_wallet(wallet: String, reason: String, by: Option<String>) -> Result<State> {
    change("close_wallet", &wallet, Why::new(reason, by)?, |wallet, ledger| {
        let totals = wallet.totals(ledger);
        if wallet.state != WalletState::Closed && totals != Default::default() {
            let (name, balance, held) = (quoted(&wallet.name), totals.balance, totals.held);
            let text = format!(
                "wallet {name} is not empty: its balance is {balance}, of which {held} is held"
            );
            return Err(Error::new(Code::WrongState, text).hint(
                "Let its holds settle, set its floor to 0 and pay out the rest, or write a debt off with postage.adjust.",
            ));
        }
        set_state(wallet, WalletState::Closed)
    })
}
