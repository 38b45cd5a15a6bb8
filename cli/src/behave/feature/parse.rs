//! Parses a feature, and spells out its scenarios: backgrounds in front, and an outline once for each row.

use gherkin::{Background, Feature, GherkinEnv, Scenario, Span};

use super::Example;
use super::lines::Lines;
use crate::behave::tags::Tag;
use crate::behave::{Step, Suite, mistake};
use crate::error::{Error, Result};

const START_WITH_FEATURE: &str =
    "start the file with `Feature:`. For keywords in another language, put `# language: CODE` above it";
const START_WITH_KEYWORD: &str =
    "a line starts with a keyword such as `Scenario:`, `Given` or `Examples:`, or with `|`, `@` or `#`";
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
    let top = reader.enter(&top, feature.span, &feature.tags, &feature.description)?;
    let mut examples = reader.section(&top, feature.background.as_ref(), &feature.scenarios)?;
    let top = reader.with_background(&top, feature.background.as_ref())?;
    for rule in &feature.rules {
        let heading = reader.enter(&top, rule.span, &rule.tags, &rule.description)?;
        examples.extend(reader.section(&heading, rule.background.as_ref(), &rule.scenarios)?);
    }
    if examples.is_empty() {
        return Err(mistake(&lines.at(reader.line(feature.span)), "this feature has no scenario", "add a `Scenario:`"));
    }
    Ok(examples)
}

/// Parses the first `count` lines.
fn parse(lines: &Lines, count: usize) -> Option<Feature> {
    let language = lines.language.as_deref().map_or_else(|| Ok(GherkinEnv::default()), GherkinEnv::new);
    Feature::parse(lines.text[..count].join("\n") + "\n", language.ok()?).ok()
}

/// The parser refuses a description that starts like a keyword, such as "Rules apply". Anything else is an error.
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
    if line.starts_with(PROSE) || line.split_once(':').is_some_and(|(start, _)| start.split(' ').count() <= 2) {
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
    lines: Vec<u32>,
    tags: Vec<Tag>,
    steps: Vec<Step>,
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

    fn enter(&self, outer: &Heading, span: Span, tags: &[String], description: &Option<String>) -> Result<Heading> {
        self.check_description(span, description)?;
        let mut heading = outer.clone();
        heading.lines.push(self.line(span));
        heading.tags.extend(tags.iter().filter_map(|tag| self.lines.tags.get(tag.parse::<usize>().ok()?).cloned()));
        Ok(heading)
    }

    /// Gherkin takes any text under a heading for its description, so a misspelt keyword there loses steps silently.
    fn check_description(&self, heading: Span, description: &Option<String>) -> Result<()> {
        let count = description.iter().flat_map(|text| text.lines()).count();
        let is_step = |text: &str| !Suite::get().matching(text).is_empty();
        let described = || self.lines.from(self.line(heading) + 1).take(count);
        let looks_like_step = |line: &str| is_step(line) || line.split_once(' ').is_some_and(|(_, rest)| is_step(rest));
        let Some((number, line)) = described().find(|(_, line)| looks_like_step(line)) else { return Ok(()) };
        // A heading that lacks its colon.
        if let Some((above, _)) = described().filter(|(above, line)| *above < number && line.starts_with(PROSE)).last()
        {
            return Err(unexpected(self.lines, above, START_WITH_KEYWORD));
        }
        let cause = format!("syntax error: `{line}` looks like a step, but would be read as a description");
        let remedy = "check the spelling of its keyword, and that a `Scenario:` or `Background:` stands above it";
        Err(mistake(&self.lines.at(number), cause, remedy))
    }

    fn with_background(&self, heading: &Heading, background: Option<&Background>) -> Result<Heading> {
        let mut heading = heading.clone();
        if let Some(background) = background {
            self.check_description(background.span, &background.description)?;
            heading.steps.extend(background.steps.iter().map(|step| self.step(step, &str::to_owned)));
        }
        Ok(heading)
    }

    fn section(
        &self,
        heading: &Heading,
        background: Option<&Background>,
        scenarios: &[Scenario],
    ) -> Result<Vec<Example>> {
        let outer = self.with_background(heading, background)?;
        let mut examples = Vec::new();
        for scenario in scenarios {
            let heading = self.enter(&outer, scenario.span, &scenario.tags, &scenario.description)?;
            if scenario.examples.is_empty() {
                examples.push(self.example(&heading, scenario, self.line(scenario.span), &[], &[]));
            }
            for block in &scenario.examples {
                let heading = self.enter(&heading, block.span, &block.tags, &block.description)?;
                let Some(table) = block.table.as_ref().filter(|table| table.rows.len() > 1) else {
                    let remedy = "give them a table with a heading and at least one row";
                    return Err(mistake(&self.lines.at(self.line(block.span)), "these examples have no rows", remedy));
                };
                for (row, (line, _)) in table.rows.iter().zip(self.lines.from(self.line(table.span))).skip(1) {
                    examples.push(self.example(&heading, scenario, line, &table.rows[0], row));
                }
            }
        }
        Ok(examples)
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
        let own: Vec<Step> = scenario.steps.iter().map(|step| self.step(step, &fill)).collect();
        let title = if scenario.name.is_empty() { format!("line {line}") } else { fill(&scenario.name) };
        let is_told_apart = row.is_empty() || title != scenario.name;
        let values = if is_told_apart { String::new() } else { format!(" [{}]", row.join(", ")) };
        let feature = if heading.name.is_empty() { &self.lines.file } else { &heading.name };
        Example {
            name: format!("{feature}: {title}{values}"),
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

    fn step(&self, step: &gherkin::Step, fill: &dyn Fn(&str) -> String) -> Step {
        let line = self.line(step.span);
        let rows = step.table.iter().flat_map(|table| &table.rows);
        Step {
            location: self.lines.at(line),
            keyword: step.keyword.clone(),
            text: fill(&step.value).trim().to_owned(),
            args: Vec::new(),
            table: rows.map(|row| row.iter().map(|cell| fill(cell)).collect()).collect(),
            doc_string: self.lines.doc_strings.get(&line).map(|text| fill(text)),
        }
    }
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
