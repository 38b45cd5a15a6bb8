//! Parses a feature, and spells out its scenarios: backgrounds in front, and an outline once for each row.

use std::collections::BTreeMap;

use gherkin::{Background, Feature, GherkinEnv, Scenario, Span, StepType, Table};

use super::Example;
use super::lines::Lines;
use crate::behave::tags::Tag;
use crate::behave::{Suite, Written, listed, mistake};
use crate::error::{Error, Result};

const START_WITH_FEATURE: &str =
    "start the file with `Feature:`. For keywords in another language, put `# language: CODE` above it";
const START_WITH_KEYWORD: &str =
    "a line starts with a keyword such as `Scenario:`, `Given` or `Examples:`, or with `|`, `@` or `#`";
/// The most words that a step's keyword has, in the languages that have several: "Étant donné que".
const LONGEST_KEYWORD: usize = 3;
/// Put in front of a line, it hides the keyword that the line seems to start with.
const PROSE: char = '\u{2060}';

pub(super) fn examples(file: &str, text: &str) -> Result<Vec<Example>> {
    let mut lines = Lines::read(file, text)?;
    let feature = loop {
        match parse(&lines, lines.text.len()) {
            Some(feature) => break feature,
            None => excuse_prose(&mut lines)?,
        }
    };
    let starts = lines.text.iter().scan(0, |next, line| Some(std::mem::replace(next, *next + line.len() + 1)));
    let reader = Reader { lines: &lines, starts: starts.collect() };

    let top = Heading { name: feature.name.clone(), ..Heading::default() };
    reader.check_description(feature.span, &feature.description, &[])?;
    let top = reader.with_background(reader.enter(&top, feature.span, &feature.tags), feature.background.as_ref())?;
    let mut examples = Vec::new();
    for scenario in &feature.scenarios {
        examples.extend(reader.spell_out(&top, scenario)?);
    }
    for rule in &feature.rules {
        reader.check_description(rule.span, &rule.description, &[])?;
        let heading = Heading { rule: rule.name.clone(), ..reader.enter(&top, rule.span, &rule.tags) };
        let heading = reader.with_background(heading, rule.background.as_ref())?;
        for scenario in &rule.scenarios {
            examples.extend(reader.spell_out(&heading, scenario)?);
        }
    }
    if examples.is_empty() {
        return Err(mistake(&lines.at(reader.line(feature.span)), "this feature has no scenario", "add a `Scenario:`"));
    }
    name_namesakes_by_rule(&mut examples);
    Ok(examples)
}

/// Only namesakes get the longer name, because CI servers keep a test's history by its name.
fn name_namesakes_by_rule(examples: &mut [Example]) {
    let mut counts = BTreeMap::<String, usize>::new();
    examples.iter().for_each(|example| *counts.entry(example.name.clone()).or_default() += 1);
    for example in examples.iter_mut().filter(|example| !example.rule.is_empty() && counts[&example.name] > 1) {
        example.name = format!("{} ({})", example.name, example.rule);
    }
}

/// Parses the first `count` lines.
fn parse(lines: &Lines, count: usize) -> Option<Feature> {
    let language = lines.language.as_deref().map_or_else(|| Ok(GherkinEnv::default()), GherkinEnv::new);
    Feature::parse(lines.text[..count].join("\n") + "\n", language.ok()?).ok()
}

/// The parser refuses a description that starts like a keyword, such as "Rules: two". Anything else is an error.
fn excuse_prose(lines: &mut Lines) -> Result<()> {
    // The parser looks ahead, and so tends to blame a later line. This finds the first with which the file fails.
    let candidates: Vec<_> = lines.from(1).filter(|(_, line)| !line.starts_with('@')).collect();
    let first = candidates.partition_point(|(number, _)| parse(lines, *number as usize).is_some());
    let remedy = if first == 0 { START_WITH_FEATURE } else { START_WITH_KEYWORD };
    let Some(&(number, _)) = candidates.get(first) else {
        return Err(match lines.tags.last() {
            Some(tag) => mistake(&tag.location, "syntax error: nothing follows this tag", "put it above a scenario"),
            None => mistake(&lines.at(1), "the file is empty: it has no feature", remedy),
        });
    };
    let (error, line) = (unexpected(lines, number, remedy), &mut lines.text[number as usize - 1]);
    if line.starts_with(PROSE) {
        return Err(error);
    }
    line.insert(0, PROSE);
    parse(lines, number as usize).map(drop).ok_or(error)
}

fn unexpected(lines: &Lines, number: u32, remedy: &str) -> Error {
    let line = lines.text[number as usize - 1].trim_start_matches(PROSE);
    mistake(&lines.at(number), format!("syntax error: `{line}` is not expected here"), remedy)
}

/// What the scenarios under a heading inherit.
#[derive(Clone, Default)]
struct Heading {
    name: String,
    rule: String,
    lines: Vec<u32>,
    tags: Vec<Tag>,
    steps: Vec<Written>,
}

struct Reader<'a> {
    lines: &'a Lines,
    /// Where each line starts in the text that was parsed.
    starts: Vec<usize>,
}

impl Reader<'_> {
    fn line(&self, span: Span) -> u32 {
        self.starts.partition_point(|start| *start <= span.start) as u32
    }

    fn enter(&self, outer: &Heading, span: Span, tags: &[String]) -> Heading {
        let mut heading = outer.clone();
        heading.lines.push(self.line(span));
        heading.tags.extend(tags.iter().filter_map(|tag| self.lines.tags.get(tag.parse::<usize>().ok()?).cloned()));
        heading
    }

    /// Whether `line` is a step that is defined, with or without something like a keyword in front.
    fn is_step(&self, line: &str) -> bool {
        let words = if self.lines.language.as_deref().is_none_or(|code| code == "en") { 1 } else { LONGEST_KEYWORD };
        let first_word = line.split(' ').next().unwrap_or_default();
        let after_words = line.match_indices(' ').take(words).map(|(space, _)| space + 1);
        // The space after the keyword may be missing, and some languages have none.
        let mut starts = first_word.char_indices().map(|(start, _)| start).chain(after_words);
        starts.any(|start| !Suite::get().matching(&line[start..]).is_empty())
    }

    /// Gherkin takes any text under a heading for its description, so a misspelt keyword there loses steps silently.
    /// `tables` are the examples of an outline.
    fn check_description(&self, heading: Span, description: &Option<String>, tables: &[&Table]) -> Result<()> {
        let count = description.iter().flat_map(|text| text.lines()).count();
        let described = || self.lines.from(self.line(heading) + 1).take(count);
        let looks_like_step = |line: &str| {
            let mut rows = tables.iter().flat_map(|table| table.rows.iter().map(|row| (&table.rows[0], row)));
            self.is_step(line) || rows.any(|(columns, row)| self.is_step(&filled(line, columns, row)))
        };
        let Some((number, line)) = described().find(|(_, line)| looks_like_step(line)) else { return Ok(()) };
        // A heading that is misspelt, or lacks its colon.
        if let Some((above, _)) = described().filter(|(above, line)| *above < number && line.starts_with(PROSE)).last()
        {
            return Err(unexpected(self.lines, above, START_WITH_KEYWORD));
        }
        let cause = format!("syntax error: `{line}` looks like a step, but would be read as a description");
        let remedy = "check the spelling of its keyword, and that a `Scenario:` or `Background:` stands above it";
        Err(mistake(&self.lines.at(number), cause, remedy))
    }

    fn with_background(&self, mut heading: Heading, background: Option<&Background>) -> Result<Heading> {
        if let Some(background) = background {
            self.check_description(background.span, &background.description, &[])?;
            heading.steps.extend(background.steps.iter().map(|step| self.step(step, &str::to_owned)));
        }
        Ok(heading)
    }

    /// A scenario itself, or an outline once for each row.
    fn spell_out(&self, outer: &Heading, scenario: &Scenario) -> Result<Vec<Example>> {
        let tables: Vec<_> = scenario.examples.iter().filter_map(|block| block.table.as_ref()).collect();
        self.check_description(scenario.span, &scenario.description, &tables)?;
        let (heading, line) = (self.enter(outer, scenario.span, &scenario.tags), self.line(scenario.span));
        if scenario.steps.is_empty() {
            return Err(mistake(&self.lines.at(line), "this scenario has no steps", "give it some, or remove it"));
        }
        if scenario.examples.is_empty() {
            // The parser does not say which keywords of other languages mean an outline.
            if ["Scenario Outline", "Scenario Template"].contains(&scenario.keyword.as_str()) {
                let remedy = "add `Examples:` with a table, or make it a `Scenario:`";
                return Err(mistake(&self.lines.at(line), "this outline has no examples", remedy));
            }
            return Ok(vec![self.example(&heading, scenario, line, &[], &[])]);
        }
        let mut examples = Vec::new();
        for block in &scenario.examples {
            self.check_description(block.span, &block.description, &tables)?;
            let heading = self.enter(&heading, block.span, &block.tags);
            let Some(table) = block.table.as_ref().filter(|table| table.rows.len() > 1) else {
                let remedy = "give them a table with a heading and at least one row";
                return Err(mistake(&self.lines.at(self.line(block.span)), "these examples have no rows", remedy));
            };
            self.check_columns(scenario, table, &tables)?;
            for (row, (line, _)) in table.rows.iter().zip(self.lines.from(self.line(table.span))).skip(1) {
                self.lines.refuse_doc_string_after(line)?;
                examples.push(self.example(&heading, scenario, line, &table.rows[0], row));
            }
        }
        Ok(examples)
    }

    /// A `<name>` that is no column stays as it is, since it may be HTML. But it is a slip if another of the
    /// outline's `tables` has that column, or if this one has a column that nothing uses.
    fn check_columns(&self, outline: &Scenario, table: &Table, tables: &[&Table]) -> Result<()> {
        let (columns, location) = (&table.rows[0], self.lines.at(self.line(table.span)));
        if let Some((_, twin)) = columns.iter().enumerate().find(|(at, column)| columns[..*at].contains(column)) {
            return Err(mistake(&location, format!("two columns are called `{twin}`"), "rename one of them"));
        }
        let steps: Vec<_> = outline.steps.iter().map(|step| self.step(step, &str::to_owned)).collect();
        let texts =
            steps.iter().flat_map(|step| step.table.iter().flatten().chain(&step.doc_string).chain([&step.text]));
        let names: Vec<&str> = texts.chain([&outline.name]).flat_map(|text| placeholders(text)).collect();
        let has_idle_column = columns.iter().any(|column| !names.contains(&column.as_str()));
        let has = |table: &Table, name: &str| table.rows[0].iter().any(|column| column == name);
        let is_slip = |name: &str| !has(table, name) && (has_idle_column || tables.iter().any(|it| has(it, name)));
        let Some(name) = names.iter().find(|name| is_slip(name)) else { return Ok(()) };
        let remedy = format!("its columns are {}. If that is plain text, use or remove every column", listed(columns));
        Err(mistake(&location, format!("this table has no column for `<{name}>`"), remedy))
    }

    fn example(
        &self,
        heading: &Heading,
        scenario: &Scenario,
        line: u32,
        columns: &[String],
        row: &[String],
    ) -> Example {
        let fill = |text: &str| filled(text, columns, row);
        let own: Vec<Written> = scenario.steps.iter().map(|step| self.step(step, &fill)).collect();
        let title = if scenario.name.is_empty() { format!("line {line}") } else { fill(&scenario.name) };
        let is_told_apart = row.is_empty() || title != scenario.name;
        let values = if is_told_apart { String::new() } else { format!(" [{}]", row.join(", ")) };
        let feature = if heading.name.is_empty() { &self.lines.file } else { &heading.name };
        Example {
            name: format!("{feature}: {title}{values}"),
            rule: heading.rule.clone(),
            location: self.lines.at(line),
            lines: own
                .iter()
                .map(|step| step.location.line)
                .chain(heading.lines.iter().copied())
                .chain([line])
                .collect(),
            tags: heading.tags.clone(),
            inherited: heading.steps.len(),
            steps: [heading.steps.clone(), own].concat(),
        }
    }

    fn step(&self, step: &gherkin::Step, fill: &dyn Fn(&str) -> String) -> Written {
        let line = self.line(step.span);
        let rows = step.table.iter().flat_map(|table| &table.rows);
        Written {
            location: self.lines.at(line),
            keyword: step.keyword.clone(),
            is_then: step.ty == StepType::Then,
            text: fill(&step.value).trim().to_owned(),
            args: Vec::new(),
            table: rows.map(|row| row.iter().map(|cell| fill(cell)).collect()).collect(),
            doc_string: self.lines.doc_strings.get(&line).map(|text| fill(text)),
        }
    }
}

/// The names in `text` that stand as `<name>`.
fn placeholders(text: &str) -> impl Iterator<Item = &str> {
    text.split('<').skip(1).filter_map(|piece| Some(piece.split_once('>')?.0))
}

/// `text` with each `<column>` replaced. What a cell brings in is not looked at again.
fn filled(text: &str, columns: &[String], row: &[String]) -> String {
    let mut pieces = text.split('<');
    let start = pieces.next().unwrap_or_default().to_owned();
    pieces.fold(start, |text, piece| {
        let cell = |(name, rest)| Some((&row[columns.iter().position(|column| column == name)?], rest));
        match piece.split_once('>').and_then(cell) {
            Some((cell, rest)) => text + cell + rest,
            None => text + "<" + piece,
        }
    })
}
