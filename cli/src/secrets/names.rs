//! Which names say that their value is a secret.

use std::collections::BTreeSet;
use std::sync::{PoisonError, RwLock};

/// Where a name stands. The same word is more often a credential in one than in another.
#[derive(Clone, Copy, Debug, Hash, PartialEq)]
pub enum Place {
    Body,
    /// A query, a path or a header.
    Head,
    Environment,
}

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Secrecy {
    /// It is hidden where it stands, and elsewhere only if it does not look like an id.
    Likely,
    Sure,
}

/// Anywhere in a name, without its separators.
const CREDENTIALS: &str = "password passwd passphrase passcode secret apikey accesskey privatekey privkey \
    authorization credential accesstoken refreshtoken authtoken sessiontoken";
/// At its end.
const ENDS: &str = "jwt bearer cookie cookies mnemonic seedphrase cvv cvc cardnumber cardnum cardno ccnumber ccnum \
    creditcard cardcode securitycode accountnumber socialsecuritynumber codeverifier clientassertion recoverycode \
    recoverycodes backupcodes pincode otpcode mfacode authcode accesscode verificationcode securityanswer \
    connectionstring";
/// As its last word.
const WORDS: &str = "pass pwd pw pin otp totp ssn iban pan pat psk auth";
const CARD_DATES: &str = "expmonth expyear expirymonth expiryyear expirationmonth expirationyear cardexp cardexpiry";
/// A name that ends in one of these is about a secret, and holds none.
const DESCRIPTIONS: &str = "id ids arn name names type url uri endpoint host path file dir sock count length at in \
    expires expiry ttl timeout enabled required version method mode policy provider status error exception py js rs";
const SECRET_KEYS: &str = "signing encryption decryption master license licence app application auth client \
    consumer service subscription account ssh webhook hmac admin server session shared role integration deploy write \
    stripe openai anthropic aws google sendgrid mailgun";
/// Keys and tokens that open nothing.
const PLAIN_KEYS: &str = "idempotency idempotence idempotent idem dedup dedupe deduplication request page next \
    continuation pagination cursor sync starting fencing partition sort cache public primary foreign object routing \
    message order event job lock websocket";

/// The names that rules give for idempotency keys.
static KEYS: RwLock<BTreeSet<String>> = RwLock::new(BTreeSet::new());

/// Says that `field` holds an idempotency key, so that it stays readable unless its name is plainly a credential's.
pub fn declare_key(field: &str) {
    let name = words(field.rsplit('.').next().unwrap_or(field)).concat();
    if name != "token" {
        KEYS.write().unwrap_or_else(PoisonError::into_inner).insert(name);
    }
}

/// Whether a rule's field, such as `body.card.number`, is a secret or a part of one.
pub fn is_secret_field(field: &str) -> bool {
    let Some((root, path)) = field.split_once('.') else { return false };
    let place = if ["header", "query", "path"].contains(&root) { Place::Head } else { Place::Body };
    let names: Vec<&str> = [""].into_iter().chain(path.split('.')).collect();
    names.windows(2).any(|pair| secrecy_within(pair[0], pair[1], place).is_some())
}

/// As [`secrecy`], for a field of the object `parent`. A `number` is secret only as that of a card.
pub fn secrecy_within(parent: &str, name: &str, place: Place) -> Option<Secrecy> {
    let is_card = parent.as_bytes().last_chunk::<4>().is_some_and(|end| end.eq_ignore_ascii_case(b"card"));
    secrecy(name, place).or_else(|| secrecy(&is_card.then(|| format!("card.{name}"))?, place))
}

pub fn secrecy(name: &str, place: Place) -> Option<Secrecy> {
    let words = words(name);
    let (last, joined) = (words.last()?.as_str(), words.concat());
    let ends_in = |text: &str, list: &str| list.split(' ').any(|end| text.ends_with(end));
    let is_among = |list: &str| list.split(' ').any(|word| word == last);
    if ends_in(&joined, CARD_DATES) {
        return Some(Secrecy::Likely);
    } else if is_among(DESCRIPTIONS) && !joined.ends_with("secretid") {
        // Vault logs in with a `secret_id`.
        return None;
    } else if CREDENTIALS.split(' ').any(|word| joined.contains(word)) && !joined.contains("secretar") {
        return Some(Secrecy::Sure);
    }
    let secrecy = if let Some(kind) = joined.strip_suffix("token") {
        // AWS spells its idempotency key so, and Vault its credential `client_token`.
        let is_plain = ends_in(kind, PLAIN_KEYS) || ["ClientToken", "clientToken"].contains(&name);
        (!is_plain).then_some(Secrecy::Sure)
    } else if let Some(kind) = joined.strip_suffix("key") {
        match place {
            _ if ends_in(kind, PLAIN_KEYS) => None,
            _ if ends_in(kind, SECRET_KEYS) => Some(Secrecy::Sure),
            Place::Environment if !kind.is_empty() && last == "key" => Some(Secrecy::Sure),
            Place::Body => None,
            _ => (kind.is_empty() || name.contains('-')).then_some(Secrecy::Likely),
        }
    } else if ends_in(&joined, ENDS) || is_among(WORDS) && name != "PWD" {
        Some(Secrecy::Sure)
    } else {
        is_among("signature sig hmac salt").then_some(if place == Place::Environment {
            Secrecy::Sure
        } else {
            Secrecy::Likely
        })
    };
    secrecy.filter(|_| !KEYS.read().unwrap_or_else(PoisonError::into_inner).contains(&joined))
}

/// The words of a name in any style, in lower case and with no digits.
fn words(name: &str) -> Vec<String> {
    let (mut words, mut previous) = (Vec::<String>::new(), b' ');
    for byte in name.bytes() {
        let goes_on = previous.is_ascii_uppercase() || previous.is_ascii_lowercase() && byte.is_ascii_lowercase();
        match words.last_mut() {
            _ if !byte.is_ascii_alphabetic() => {}
            Some(word) if goes_on => word.push(byte.to_ascii_lowercase().into()),
            _ => words.push(char::from(byte.to_ascii_lowercase()).into()),
        }
        previous = byte;
    }
    words
}
