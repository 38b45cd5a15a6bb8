//! What is a secret by its look alone. Looking random is not enough, since ids and digests do too.

use std::ops::Range;
use std::sync::LazyLock;

use regex::bytes::{Regex, RegexBuilder};

/// Nothing that is shorter has one of these shapes.
const SHORTEST: usize = 12;
/// Each begins a word. They are looser than what the issuers hand out, which changes.
const TOKENS: &str = r"
    (?: [sr]k_(?:live|test|prod)_ | whsec_ | gh[opsur]_ | github_pat_ | gl(?:pat|dt|rt|ptt)- | xox[abeoprs]- | xapp-\d
      | GOCSPX- | shp(?:at|ca|pa|ss)_ | do[opr]_v1_ | sq0(?:atp|csp)- | pscale_(?:tkn|pw|oauth)_ | sntry[su]_
      | xkeysib- | lin_api_ | dckr_pat_ | sb_secret_ | lsv2_(?:pt|sk)_ | AGE-SECRET-KEY- | pypi-Ag | PMAK- | NRAK-
    ) [\w-]{6,}
  | (?: sk- | AIza | xai- | pplx- | tvly- | ATATT | hv[bs]\. ) [\w-]{16,}
  | (?: sk | npm | hf | gsk | ntn | r8 | sbp | rubygems ) _ [[:alnum:]]{20,}
  | (?: ya29 | SG ) \. [\w-]{8,} (?:\.[\w-]+)*
  | (?: AKIA | ASIA ) [A-Z0-9]{12,}
  | (?: pi | seti | cs ) _ \w+ _secret_ \w+
  | access-(?:sandbox|development|production)- [[:xdigit:]-]{36}
  | [[:xdigit:]]{32} -us\d+
  | eyJ [\w-]{6,} (?:\.[\w-]*){1,3} \.[\w-]*
  | \d{5,} (?::|%3[Aa]) A[A-H] [\w-]{30,}";
/// These may stand anywhere. A key that is cut off is secret to the end of the text.
const OTHERS: &str = r"
    -----BEGIN [\ A-Z0-9]* PRIVATE\ KEY [\ A-Z]* ----- (?s:.*?) (?: -----END [\ A-Z0-9]* ----- | \z )
  | \$ (?: 2[aby] | argon2i?d? ) \$ [\w./+=,$]{20,}
  | /bot (\d+ (?::|%3[Aa]) [\w-]+)
  | /(?:services|workflows|triggers)/ (T[A-Z0-9]+ / [A-Z0-9]+ / [\w/]+)
  | /api/(?:v\d+/)?webhooks/ \d+ / ([\w-]{16,})
  | (?i:bearer) \ + ([\w.~+/-]{12,} =*)";
const CARD: &str = r"\d{14,16} | \d{4} (?:[\ -]\d{4}){3} | \d{4} [\ -] \d{6} [\ -] \d{4,5}";

/// A pattern that is about ASCII, and in which spaces mean nothing.
pub fn compile(pattern: &str) -> Regex {
    RegexBuilder::new(pattern).unicode(false).ignore_whitespace(true).build().expect("the patterns are valid")
}

pub fn find(text: &str) -> Vec<Range<usize>> {
    // An escape such as `\n` or `%20` ends a word too.
    static SHAPES: LazyLock<[Regex; 3]> = LazyLock::new(|| {
        let token = format!(r"(?: \A | [^[:alnum:]] | \\[nrt] | %[[:xdigit:]]{{2}} ) ({TOKENS})");
        [&token, OTHERS, CARD].map(compile)
    });
    if text.len() < SHORTEST {
        return Vec::new();
    }
    let ([tokens, others, cards], bytes) = (&*SHAPES, text.as_bytes());
    let found = tokens.captures_iter(bytes).chain(others.captures_iter(bytes));
    let found = found.filter_map(|groups| Some(groups.iter().flatten().last()?.range()));
    // The word after "bearer" in a sentence is no token.
    let found = found.filter(|span| !bytes[span.clone()].iter().all(u8::is_ascii_lowercase));
    found.chain(cards.find_iter(bytes).map(|it| it.range()).filter(|span| is_card(bytes, span))).collect()
}

/// Whether the digits stand alone, begin as those of a card network do, and pass Luhn's check (ISO/IEC 7812).
fn is_card(text: &[u8], span: &Range<usize>) -> bool {
    let goes_on = |mut side: std::slice::Iter<'_, u8>, is_before: bool| {
        let mut next = || if is_before { side.next_back() } else { side.next() };
        match (next(), next()) {
            (Some(b'n' | b'r' | b't'), Some(b'\\')) if is_before => false,
            (Some(b'-' | b'_'), Some(beyond)) => beyond.is_ascii_alphanumeric(),
            (Some(b'.'), Some(beyond)) => beyond.is_ascii_digit(),
            (near, _) => near.is_some_and(u8::is_ascii_alphanumeric),
        }
    };
    let digits: Vec<u32> = text[span.clone()].iter().filter_map(|byte| char::from(*byte).to_digit(10)).collect();
    let has_network = matches!(
        (digits.len(), digits[0] * 10 + digits[1]),
        (14, 30 | 36 | 38) | (15, 34 | 37) | (16, 22..=27 | 30 | 35 | 40..=55 | 60 | 62 | 64 | 65)
    );
    let weighted = |(place, digit): (usize, &u32)| if place % 2 == 0 { *digit } else { digit * 2 % 10 + digit / 5 };
    has_network
        && digits.iter().rev().enumerate().map(weighted).sum::<u32>().is_multiple_of(10)
        && !goes_on(text[..span.start].iter(), true)
        && !goes_on(text[span.end..].iter(), false)
}
