//! Names that mislead, and other quirks that decide money.

use postage_core::event::Kind::{self, *};
use postage_core::provider::Provider::{self, *};

use crate::fixture::{named, post};

/// Puts each case's `/`-separated words in place of `$1`, `$2` and `$3`.
#[track_caller]
fn assert_kinds(provider: Provider, template: &str, cases: &[(&str, Kind)]) {
    for (words, kind) in cases {
        let mut body = template.to_owned();
        for (slot, word) in ["$1", "$2", "$3"].iter().zip(words.split('/').chain(["", ""])) {
            body = body.replace(slot, word);
        }
        assert_eq!(post(provider, body).event().kind, *kind, "{provider} {words}");
    }
}

#[test]
fn ses_transient_is_final_and_a_suppression_was_never_tried() {
    let template = r#"{"eventType":"$1","bounce":{"bounceType":"$2","bounceSubType":"$3"}}"#;
    let cases = [
        ("Send", Accepted),
        ("DeliveryDelay", Deferred),
        ("Bounce/Transient/General", Failed),
        ("Bounce/Transient/MailboxFull", Failed),
        ("Bounce/Undetermined/Undetermined", Failed),
        ("Bounce/Permanent/NoEmail", Bounced),
        ("Bounce/Permanent/Suppressed", Rejected),
        ("Bounce/Permanent/OnAccountSuppressionList", Rejected),
        ("Rendering Failure", Rejected),
    ];
    assert_kinds(Ses, template, &cases);
    let complaint = r#"{"eventType":"Complaint","complaint":{"complaintFeedbackType":"$1"}}"#;
    assert_kinds(Ses, complaint, &[("abuse", Complained), ("not-spam", Ignored)]);
}

#[test]
fn an_ses_subscription_event_may_be_an_opt_in() {
    let template = r#"{"eventType":"Subscription","subscription":{
        "oldTopicPreferences":{"topicSubscriptionStatus":[{"subscriptionStatus":"$1"}]},
        "newTopicPreferences":{"topicSubscriptionStatus":[{"subscriptionStatus":"$2"}]}}}"#;
    assert_kinds(Ses, template, &[("OptIn/OptOut", Unsubscribed), ("OptOut/OptIn", Ignored)]);
}

#[test]
fn an_ses_send_is_about_every_recipient_and_an_open_about_none_in_particular() {
    let recipients = |name: &str| {
        let body = format!(r#"{{"eventType":"{name}","mail":{{"destination":["a@x","b@x"]}}}}"#);
        post(Ses, body).events().into_iter().map(|event| event.recipient).collect::<Vec<_>>()
    };
    assert_eq!(recipients("Send"), [Some("a@x".into()), Some("b@x".into())]);
    assert_eq!(recipients("Open"), [None]);
}

#[test]
fn unsigned_members_of_an_sns_envelope_are_not_read() {
    let forged = r#""eventType":"Delivery","mail":{"messageId":"m1"}"#;
    for name in ["Notification", "SubscriptionConfirmation", "Other", ""] {
        for message in ["Hello", "{}", ""] {
            let signed = format!(r#""Type":"{name}","Message":"{message}""#);
            let genuine = post(Ses, format!("{{{signed}}}")).events();
            assert!(genuine.iter().all(|event| event.kind == Unknown));
            let padded = format!(r#"{{{signed},{forged},"detail":{{{forged}}}}}"#);
            assert_eq!(post(Ses, padded).events(), genuine);
        }
    }
}

#[test]
fn sendgrid_blocked_is_no_hard_bounce() {
    let cases = [
        ("processed", Accepted),
        ("bounce", Bounced),
        ("bounce/blocked", Failed),
        ("bounce/expired", Failed),
        ("dropped", Rejected),
        ("delivered/blocked", Delivered),
        ("group_resubscribe", Ignored),
    ];
    assert_kinds(Sendgrid, r#"[{"event":"$1","type":"$2"}]"#, &cases);
}

#[test]
fn a_senders_own_message_id_header_is_not_sendgrids_id() {
    let own = named(Sendgrid, "late_bounce").replacing("geopod-ismtpd-7", "example.org");
    assert_eq!(own.event().provider_message_id, None);
}

#[test]
fn mailgun_failed_means_four_things() {
    let template = r#"{"event-data":{"event":"failed","severity":"$1","reason":"$2",
        "delivery-status":{"code":"$3"}}}"#;
    let cases = [
        ("temporary/generic/452", Deferred),
        ("internal/generic", Deferred),
        ("temporary/old/498", Failed),
        ("permanent/old/602", Failed),
        ("permanent/espblock/554", Failed),
        ("permanent/bounce/550", Bounced),
        ("permanent/generic/550", Bounced),
        ("permanent/suppress-bounce", Rejected),
        ("permanent/generic/607", Rejected),
    ];
    assert_kinds(Mailgun, template, &cases);
}

#[test]
fn postmark_files_auto_replies_as_bounces() {
    let cases = [
        ("AutoResponder", Ignored),
        ("Unsubscribe", Unsubscribed),
        ("SpamNotification", Complained),
        ("Transient", Deferred),
        ("SoftBounce", Deferred),
        ("Blocked", Failed),
        ("ManuallyDeactivated", Rejected),
        ("SomethingNew", Unknown),
    ];
    assert_kinds(Postmark, r#"{"RecordType":"Bounce","Type":"$1","TypeCode":1}"#, &cases);
    let change =
        r#"{"RecordType":"SubscriptionChange","SuppressSending":$1,"SuppressionReason":"$2"}"#;
    let cases = [
        ("true/HardBounce", Ignored),
        ("true/ManualSuppression", Unsubscribed),
        ("false/ManualSuppression", Ignored),
    ];
    assert_kinds(Postmark, change, &cases);
}

#[test]
fn resend_bounced_is_not_always_a_hard_bounce() {
    let template = r#"{"type":"$1","data":{"bounce":{"type":"$2","message":"$3"}}}"#;
    let cases = [
        ("email.sent", Accepted),
        ("email.scheduled", Ignored),
        ("email.failed", Rejected),
        ("email.bounced", Bounced),
        ("email.bounced/Transient", Failed),
        ("email.bounced//Resend has suppressed this address", Rejected),
        ("contact.created", Ignored),
    ];
    assert_kinds(Resend, template, &cases);
}

#[test]
fn sparkpost_bounce_classes_decide() {
    let template = r#"[{"msys":{"message_event":{"type":"$1","bounce_class":"$2"}}}]"#;
    let classes = [
        ("10", Bounced),
        ("30", Bounced),
        ("1", Failed),
        ("22", Failed),
        ("51", Failed),
        ("25", Rejected),
        ("60", Ignored),
        ("90", Unsubscribed),
        ("100", Ignored),
    ];
    for (class, kind) in classes {
        for name in ["bounce", "out_of_band"] {
            assert_kinds(Sparkpost, template, &[(&format!("{name}/{class}"), kind)]);
        }
    }
    assert_kinds(Sparkpost, template, &[("delay/10", Deferred)]);
}

#[test]
fn soft_bounces_are_final_only_where_the_provider_says_so() {
    assert_kinds(Brevo, r#"{"event":"$1"}"#, &[("soft_bounce", Failed), ("blocked", Rejected)]);
    assert_kinds(Mailersend, r#"{"type":"activity.$1"}"#, &[("soft_bounced", Failed)]);
    let cases = [("soft_bounce", Failed), ("deferral", Deferred), ("send", Accepted)];
    assert_kinds(Mandrill, r#"mandrill_events=[{"event":"$1"}]"#, &cases);
    let cases = [("bounce/false", Deferred), ("bounce/true", Bounced), ("blocked/null", Rejected)];
    assert_kinds(Mailjet, r#"{"event":"$1","blocked":true,"hard_bounce":$2}"#, &cases);
}

#[test]
fn brevo_times_come_in_either_unit() {
    for members in
        [r#""ts_epoch":1798884000000"#, r#""ts_epoch":1798884000"#, r#""ts_event":1798884000"#]
    {
        let time = post(Brevo, format!("{{{members}}}")).event().occurred_at.unwrap();
        assert_eq!(time.as_second(), 1_798_884_000);
    }
}

#[test]
fn a_reference_may_travel_among_the_senders_other_data() {
    for (provider, body) in [
        (Brevo, r#"{"X-Mailin-custom":"{\"shop\":1,\"postage_ref\":\"r1\"}"}"#),
        (Mailjet, r#"{"CustomID":"order-7","Payload":"{\"postage_ref\":\"r1\"}"}"#),
        (Resend, r#"{"data":{"tags":[{"name":"postage_ref","value":"r1"},{"name":"a"}]}}"#),
        (Postmark, r#"{"Metadata":{"Postage_Ref":"r1"}}"#),
    ] {
        assert_eq!(post(provider, body).event().reference.as_deref(), Some("r1"), "{provider}");
    }
    let category = r#"{"payload":{"message":{"tag":"welcome"}}}"#;
    assert_eq!(post(Postal, category).event().reference, None);
}

#[test]
fn postal_gives_up_holds_and_receives_under_the_same_names() {
    let template = r#"{"event":"$1","payload":{"message":{"direction":"$2"},"details":"$3"}}"#;
    let cases = [
        ("MessageDeliveryFailed/outgoing/Maximum number of delivery attempts (18)", Failed),
        ("MessageDeliveryFailed/incoming", Ignored),
        ("MessageSent/incoming", Ignored),
        ("MessageHeld/outgoing", Ignored),
    ];
    assert_kinds(Postal, template, &cases);
}

#[test]
fn twilio_bills_from_sent_on() {
    let cases = [
        ("queued", Ignored),
        ("accepted", Ignored),
        ("sending", Ignored),
        ("sent", Accepted),
        ("undelivered", Failed),
        ("failed", Rejected),
        ("canceled", Rejected),
    ];
    assert_kinds(Twilio, "MessageSid=SM1&MessageStatus=$1", &cases);
}

#[test]
fn vonage_rejected_is_billed_only_when_a_carrier_had_the_message() {
    let cases = [
        ("rejected/0.00810000", Failed),
        ("rejected/0.00000000", Rejected),
        ("rejected", Rejected),
        ("expired", Failed),
        ("buffered", Deferred),
        ("unknown", Accepted),
    ];
    assert_kinds(VonageSms, "status=$1&price=$2", &cases);
    let cases = [("submitted", Accepted), ("rejected/1000", Rejected), ("rejected/1180", Failed)];
    assert_kinds(VonageMessages, r#"{"status":"$1","error":{"title":"$2"}}"#, &cases);
}

#[test]
fn an_unsigned_query_is_not_read() {
    for provider in [VonageSms, Telnyx] {
        let mut fixture = named(provider, "delivered");
        let event = fixture.event();
        fixture.query = "status=failed&client-ref=other&postage_ref=other".into();
        assert_eq!(fixture.event(), event);
    }
}

#[test]
fn telnyx_finalized_says_nothing_without_the_recipients_status() {
    let template = r#"{"data":{"event_type":"message.$1","payload":{"to":[{"status":"$2"}]}}}"#;
    let cases = [
        ("sent/sent", Accepted),
        ("finalized/delivery_unconfirmed", Accepted),
        ("finalized/sending_failed", Rejected),
        ("finalized/expired", Rejected),
        ("finalized", Unknown),
        ("received/delivered", Ignored),
    ];
    assert_kinds(Telnyx, template, &cases);
}
