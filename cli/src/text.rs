//! Small helpers for the text of messages and commands.

/// `text`, cut to `limit` characters.
pub(crate) fn clipped(text: &str, limit: usize) -> String {
    if text.chars().count() <= limit { text.to_owned() } else { text.chars().take(limit - 1).chain(['…']).collect() }
}

/// `word` as one word of a POSIX shell.
pub(crate) fn quoted(word: &str) -> String {
    let is_plain = |character: char| character.is_ascii_alphanumeric() || "_-./:,".contains(character);
    if !word.is_empty() && word.chars().all(is_plain) {
        word.to_owned()
    } else {
        format!("'{}'", word.replace('\'', r"'\''"))
    }
}

/// A phrase that offers the paths which are most like `name`, in whole or in their last segments.
pub(crate) fn near<'a>(name: &str, paths: impl Iterator<Item = &'a str>) -> String {
    let likeness = |path: &str| {
        let tails = path.match_indices("::").map(|(at, _)| &path[at + 2..]).chain([path]).chain(path.split("::"));
        tails.map(|tail| strsim::jaro_winkler(name, tail)).fold(0.0, f64::max)
    };
    let mut ranked: Vec<(f64, &str)> = paths.map(|path| (likeness(path), path)).collect();
    ranked.sort_by(|a, b| b.0.total_cmp(&a.0).then(a.1.cmp(b.1)));
    ranked.dedup();
    let Some(&(best, _)) = ranked.first() else { return "there are none".to_owned() };
    let close = ranked.iter().take_while(|(score, _)| best < 0.75 || *score >= best - 0.1).take(5);
    let names = close.map(|(_, path)| format!("`{path}`")).collect::<Vec<_>>().join(", ");
    if best < 0.75 { format!("the nearest names are {names}") } else { format!("did you mean {names}?") }
}

/// Whether `name` fits `pattern`, in which `*` stands for any text.
pub(crate) fn fits(pattern: &str, name: &str) -> bool {
    match pattern.split_once('*') {
        None => pattern == name,
        Some((start, rest)) => name.strip_prefix(start).is_some_and(|name| {
            name.char_indices().map(|(at, _)| at).chain([name.len()]).any(|at| fits(rest, &name[at..]))
        }),
    }
}
