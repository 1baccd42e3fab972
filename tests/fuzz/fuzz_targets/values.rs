//! Any line of text, as a recipient, an amount and an SMS.
#![no_main]

use postage_core::address::Address;
use postage_core::mention::Spellings;
use postage_core::money::{Amount, Money};
use postage_core::{receipt, segments};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let text = String::from_utf8_lossy(&data[..data.len().min(320)]);
    // The fixtures hold addresses and numbers between these.
    for text in text.split('"').chain([&*text]) {
        let address = Address::parse(text);
        assert!(address.is_recipient("reference", address.hash("reference")));
        address.national();
        Spellings::of(&address).are_in(data);
        if let Some(mailbox) = receipt::mailbox(text) {
            assert!(!mailbox.contains(|c: char| c.is_control() || "<>, ".contains(c)));
            assert_eq!(receipt::mailbox(&mailbox).as_ref(), Some(&mailbox));
        }
        if let Ok(money) = Money::parse(text) {
            assert_eq!(Money::parse(&money.to_string()), Ok(money));
            if let Ok(amount) = Amount::try_from(money) {
                assert_eq!(Amount::from_millionths(amount.millionths()), Ok(amount));
                let _ = [i32::MIN, i32::MAX].map(|units| amount.times(units));
            }
        }
    }
    segments::count(&text);
});
