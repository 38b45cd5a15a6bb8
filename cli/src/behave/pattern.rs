//! The patterns that steps are matched against: the common part of Cucumber expressions.

const QUOTES: [(char, char); 4] = [('"', '"'), ('\'', '\''), ('“', '”'), ('„', '“')];

/// Text with placeholders, such as `{string} takes effect {int} time(s)`.
#[derive(Debug)]
pub(super) struct Pattern {
    pub text: String,
    parts: Vec<Part>,
}

#[derive(Debug)]
enum Part {
    Literal(String),
    Optional(String),
    Quoted,
    /// Text that passes this test.
    Bare(fn(&str) -> bool),
}

impl Pattern {
    pub fn new(text: &str) -> Result<Self, String> {
        let (mut parts, mut literal, mut characters) = (Vec::new(), String::new(), text.trim().chars());
        while let Some(character) = characters.next() {
            let closer = match character {
                '{' => '}',
                '(' => ')',
                '\\' => {
                    literal.extend(characters.next());
                    continue;
                }
                _ => {
                    literal.push(character);
                    continue;
                }
            };
            let unclosed = || format!("its `{character}` is never closed");
            let (inside, rest) = characters.as_str().split_once(closer).ok_or_else(unclosed)?;
            parts.push(Part::Literal(std::mem::take(&mut literal)));
            parts.push(match inside {
                _ if closer == ')' && inside.contains('{') => return Err("a placeholder cannot be optional".to_owned()),
                _ if closer == ')' => Part::Optional(inside.to_owned()),
                "string" => Part::Quoted,
                "int" => Part::Bare(|text| text.parse::<i128>().is_ok()),
                "float" => Part::Bare(|text| text.parse().is_ok_and(f64::is_finite)),
                "word" => Part::Bare(|text| !text.contains(char::is_whitespace)),
                "" => Part::Bare(|_| true),
                _ => return Err(format!("`{{{inside}}}` is no placeholder")),
            });
            characters = rest.chars();
        }
        parts.push(Part::Literal(literal));
        Ok(Self { text: text.to_owned(), parts })
    }

    /// What the placeholders match, if the whole of `text` fits.
    pub fn matches(&self, text: &str) -> Option<Vec<String>> {
        capture(&self.parts, text)
    }

    /// How much `text` looks like this pattern, from 0 to 1, whatever its arguments are.
    pub fn likeness(&self, text: &str) -> f64 {
        let shape = self.parts.iter().map(|part| match part {
            Part::Literal(text) | Part::Optional(text) => text.as_str(),
            Part::Quoted => "\"\"",
            Part::Bare(_) => "0",
        });
        let unquoted = text.split('"').step_by(2).collect::<Vec<_>>().join("\"\"");
        let unquoted = unquoted.replace(|character: char| character.is_ascii_digit(), "0");
        strsim::normalized_damerau_levenshtein(&shape.collect::<String>(), &unquoted)
    }
}

fn capture(parts: &[Part], text: &str) -> Option<Vec<String>> {
    let Some((part, later)) = parts.split_first() else { return text.is_empty().then(Vec::new) };
    let keep = |(arg, rest): (String, &str)| Some([vec![arg], capture(later, rest)?].concat());
    match part {
        Part::Literal(literal) => capture(later, after(literal, text)?),
        Part::Optional(literal) => {
            after(literal, text).and_then(|rest| capture(later, rest)).or_else(|| capture(later, text))
        }
        Part::Quoted => keep(unquote(text)?),
        Part::Bare(fits) => {
            let splits = (1..=text.len()).rev().filter_map(|end| text.split_at_checked(end));
            splits.filter(|(arg, _)| fits(arg)).find_map(|(arg, rest)| keep((arg.to_owned(), rest)))
        }
    }
}

/// What follows `literal` at the start of `text`. A space stands for any run of white space.
fn after<'a>(literal: &str, text: &'a str) -> Option<&'a str> {
    literal.chars().try_fold(text, |text, character| match character {
        ' ' => text.starts_with(char::is_whitespace).then(|| text.trim_start()),
        _ => text.strip_prefix(character),
    })
}

/// The quoted text at the start of `text`, and what follows it.
fn unquote(text: &str) -> Option<(String, &str)> {
    let mut characters = text.chars();
    let opener = characters.next()?;
    let (_, closer) = QUOTES.into_iter().find(|(known, _)| *known == opener)?;
    let mut inside = String::new();
    loop {
        match characters.next()? {
            '\\' if characters.as_str().starts_with([closer, '\\']) => inside.extend(characters.next()),
            character if character == closer => return Some((inside, characters.as_str())),
            character => inside.push(character),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Pattern;

    #[test]
    fn placeholders_take_only_what_fits() {
        for (pattern, text, args) in [
            ("{int} time(s)", "x times", None),
            ("{int} time(s)", "2 times over", None),
            ("{string} fails", "\"a\" and \"b\" fails", None),
            ("{string}", "\"never closed", None),
            ("a {word}", "a b c", None),
            ("{float}", "nan", None),
            ("{int} time(s)", "1 time", Some(vec!["1"])),
            ("{int} time(s)", "-12 \t times", Some(vec!["-12"])),
            ("{string} and {string}", r#""a \"b\"  c" and “é”"#, Some(vec![r#"a "b"  c"#, "é"])),
            ("{} for {float} \\(net)", "a for b for 1.5 (net)", Some(vec!["a for b", "1.5"])),
        ] {
            let found = Pattern::new(pattern).unwrap().matches(text);
            assert_eq!(found.as_ref().map(|args| args.iter().map(String::as_str).collect()), args, "{text}");
        }
    }

    #[test]
    fn a_broken_pattern_says_why() {
        assert_eq!(Pattern::new("{number}").unwrap_err(), "`{number}` is no placeholder");
        assert_eq!(Pattern::new("time(s").unwrap_err(), "its `(` is never closed");
        assert_eq!(Pattern::new("an order ({int})").unwrap_err(), "a placeholder cannot be optional");
    }
}
