//! Reads a scenario from its text, and applies what the command line changes.

use std::path::PathBuf;

use compeer_peering::{line_at, parse_toml};
use toml_edit::DocumentMut;

use super::{sections::Scenario, setting::Setting, validation::Mistake, values::Count};

impl Scenario {
    /// Parses and checks a scenario in TOML. Where one line is at fault, the error names it.
    pub fn parse(text: &str) -> Result<Self, String> {
        let scenario: Self = parse_toml(text)?;
        if let Err(Mistake { offset, message }) = scenario.check_sections() {
            return Err(format!("line {}: {message}", line_at(text, offset)));
        }
        scenario.check_whole()?;
        Ok(scenario)
    }

    /// Parses a scenario as if its text had these settings.
    pub fn parse_with(text: &str, settings: &[Setting]) -> Result<Self, String> {
        if settings.is_empty() {
            return Self::parse(text);
        }
        // A mistake in the text itself is reported first, while the lines still have their own numbers.
        parse_toml::<Self>(text)?;
        let mut document: DocumentMut = text.parse().map_err(|error| format!("{error}"))?;
        for setting in settings {
            setting.apply_to(&mut document)?;
        }
        Self::parse(&document.to_string()).map_err(|mistake| {
            let cause = mistake.strip_prefix("line ").and_then(|rest| rest.split_once(": "));
            let settings: Vec<_> = settings.iter().map(Setting::to_string).collect();
            format!("with {}: {}", settings.join(" and "), cause.map_or(&*mistake, |(_, cause)| cause))
        })
    }

    /// Sets the number of nodes, if one is given. Either way it checks the scenario's size and its strategies again,
    /// which the caller may have changed.
    pub fn with_nodes(mut self, nodes: Option<usize>) -> Result<Self, String> {
        if let Some(nodes) = nodes {
            self.nodes = Count::try_from(nodes as u64).map_err(|mistake| format!("nodes: {mistake}"))?;
        }
        self.check_whole()?;
        Ok(self)
    }

    /// Returns the path of the archive whose articles the scenario replays, if it has one, so that it can be changed.
    pub fn archive_mut(&mut self) -> Option<&mut PathBuf> {
        self.workload.archive.as_mut()
    }
}
