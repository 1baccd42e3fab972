//! Errors as users see them: a SQLSTATE of class PS, what was wrong, and how to fix it.

use postage_core::address::Address;

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Code {
    InsufficientFunds = 1,
    KeyReused = 2,
    Invalid = 3,
    NotFound = 4,
    WrongState = 5,
    Paused = 6,
    Guard = 7,
    NoPrice = 8,
    WalletNotOpen = 9,
    Limit = 10,
    Malformed = 11,
    Mismatch = 12,
}

impl Code {
    pub fn sqlstate(self) -> String {
        format!("PS{:03}", self as u8)
    }

    /// The outcome of a row that a many-row call refused.
    pub fn outcome(self) -> &'static str {
        match self {
            Self::InsufficientFunds => "insufficient_funds",
            Self::KeyReused => "key_reused",
            Self::NotFound => "not_found",
            Self::WrongState => "wrong_state",
            Self::NoPrice => "no_price",
            Self::WalletNotOpen => "wallet_not_open",
            _ => "invalid",
        }
    }
}

#[derive(Clone, Debug)]
pub struct Error {
    pub code: Code,
    pub message: String,
    pub hint: Option<String>,
}

impl Error {
    pub fn new(code: Code, message: impl Into<String>) -> Self {
        Self { code, message: message.into(), hint: None }
    }

    pub fn hint(self, hint: impl Into<String>) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }

    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(Code::Invalid, message)
    }

    pub fn guard(message: impl Into<String>) -> Self {
        Self::new(Code::Guard, message)
            .hint("Use the functions of schema postage. A correction is a new transfer: see postage.adjust and postage.refund.")
    }

    /// `key` came before, with another value for `argument`.
    pub fn reused(key: &str, argument: &str) -> Self {
        Self::new(Code::KeyReused, format!("{key} was already used, with another {argument}"))
            .hint("A retry must repeat the first call's arguments. Anything new needs a new key.")
    }

    pub fn not_found(what: &str, name: &str, hint: &str) -> Self {
        Self::new(Code::NotFound, format!("{what} {} does not exist", quoted(name))).hint(hint)
    }
}

/// A caller's text for an error message. Errors reach logs, so what may be an address stays out.
pub fn quoted(text: &str) -> String {
    let is_number = !matches!(Address::parse(text), Address::Text(_)) && text.len() >= 7;
    if is_number || text.contains(['@', '+']) {
        "(withheld, as it may hold an address)".into()
    } else {
        format!("{:?}", text.chars().take(80).collect::<String>())
    }
}

/// The first of the named comparisons that fails.
pub fn first_difference<const N: usize>(same: [(&'static str, bool); N]) -> Option<&'static str> {
    same.into_iter().find(|(_, same)| !same).map(|(name, _)| name)
}
