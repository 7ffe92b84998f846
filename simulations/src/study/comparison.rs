//! Sums up the trials of each case, and sets the cases side by side.

use std::{collections::BTreeMap, fmt};

use serde::{Serialize, Serializer};
use serde_json::json;

use super::{
    estimate::Estimate,
    measures::{LOST, MEASURES, Measure, SPAM_POSTED, field},
    trials::{Case, Trial},
};
use crate::outcome::Outcome;

/// A table with more cases than this goes on below.
const CASES_ACROSS: usize = 4;

/// What the trials of several cases have shown. It prints as a table, and is a list of the cases in JSON.
pub struct Comparison {
    pub(crate) columns: Vec<Column>,
}

pub(crate) struct Column {
    pub(crate) case: Case,
    runs: u64,
    passed: u64,
    pub(crate) estimates: BTreeMap<&'static str, Estimate>,
    /// The first run that has come to an end, whose curves the report shows.
    pub(crate) example: Option<Outcome>,
}

/// A title, and a cell for each case.
pub(crate) type Row = (String, Vec<String>);

impl Comparison {
    /// Starts a comparison of one or more cases, which all vary the same keys.
    pub fn of(cases: &[Case]) -> Self {
        let column =
            |case: &Case| Column { case: case.clone(), runs: 0, passed: 0, estimates: BTreeMap::new(), example: None };
        Self { columns: cases.iter().map(column).collect() }
    }

    /// Counts a trial. Its figures count even if a check has failed.
    pub fn add(&mut self, trial: Trial) {
        let column = &mut self.columns[trial.case];
        column.runs += 1;
        column.passed += u64::from(trial.failure().is_none());
        let Ok(outcome) = trial.result else { return };
        let run = json!(outcome);
        for measure in MEASURES {
            if let Some(value) = field(&run, measure.name).as_f64() {
                column.estimates.entry(measure.name).or_default().add(value);
            }
        }
        column.example.get_or_insert(outcome);
    }

    fn row(&self, title: &str, cell: impl Fn(&Column) -> String) -> Row {
        (title.to_owned(), self.columns.iter().map(cell).collect())
    }

    /// The rows that tell the cases apart. There is at least one.
    pub(crate) fn headings(&self) -> Vec<Row> {
        let scenarios = self.row("Scenario", |column| column.case.scenario.clone());
        let mut rows = vec![scenarios.clone(), self.row("Strategy", |column| column.case.strategy.title().into())];
        for (position, setting) in self.columns[0].case.settings.iter().enumerate() {
            if setting.key() != "strategies" {
                rows.push(self.row(setting.key(), |column| column.case.settings[position].shown_value()));
            }
        }
        rows.retain(|(_, cells)| cells.iter().any(|cell| *cell != cells[0]));
        if rows.is_empty() { vec![scenarios] } else { rows }
    }

    /// The figures that are for people and that some case has, each with its title.
    pub(crate) fn shown_measures(&self) -> Vec<(&'static str, &'static Measure)> {
        let estimates = |name| self.columns.iter().filter_map(move |column| column.estimates.get(name));
        let has_spam = estimates(SPAM_POSTED).any(|posted| posted.runs_above_zero > 0);
        let is_telling = |measure: &&Measure| {
            estimates(measure.name).count() > 0 && (has_spam || !measure.name.starts_with("spam."))
        };
        MEASURES.iter().filter(is_telling).filter_map(|measure| Some((measure.title?, measure))).collect()
    }

    pub(crate) fn figures(&self) -> Vec<Row> {
        let mut rows = Vec::new();
        for (title, measure) in self.shown_measures() {
            let row = |title, cell: &dyn Fn(&Estimate) -> String| {
                self.row(title, |column| column.estimates.get(measure.name).map_or("-".into(), cell))
            };
            rows.push(row(title, &|estimate| format_estimate(estimate, measure)));
            if measure.name == LOST {
                rows.push(row("Runs with a loss", &|lost| format!("{} of {}", lost.runs_above_zero, lost.runs)));
            }
        }
        rows.push(self.row("Checks passed", |column| format!("{} of {}", column.passed, column.runs)));
        rows
    }

    /// Says how the cells are to be read.
    pub(crate) fn legend(&self) -> String {
        match self.columns[0].runs {
            1 => "Each figure is from one run, so it has no confidence interval.".into(),
            runs => format!("Each figure is the mean of {runs} seeds, ± its 95% confidence interval."),
        }
    }
}

pub(crate) fn format_estimate(estimate: &Estimate, measure: &Measure) -> String {
    let mean = (measure.format)(estimate.mean);
    match estimate.margin().filter(|&margin| margin > 0.0) {
        Some(margin) => format!("{mean} ± {}", (measure.format)(margin)),
        None => mean,
    }
}

impl fmt::Display for Comparison {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let rows = [self.headings(), self.figures()].concat();
        let title_width = rows.iter().map(|(title, _)| title.chars().count()).max().unwrap_or(0);
        let width_of = |case: usize| rows.iter().map(|(_, cells)| cells[case].chars().count()).max().unwrap_or(0) + 3;
        for cases in Vec::from_iter(0..self.columns.len()).chunks(CASES_ACROSS) {
            for (title, cells) in &rows {
                write!(f, "{title:title_width$}")?;
                for &case in cases {
                    write!(f, "{:>1$}", cells[case], width_of(case))?;
                }
                writeln!(f)?;
            }
            writeln!(f)?;
        }
        f.write_str(&self.legend())
    }
}

impl Serialize for Comparison {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.columns.iter().map(|Column { case, runs, passed, estimates, .. }| {
            let varied =
                BTreeMap::from_iter(case.settings.iter().map(|setting| (setting.key(), setting.shown_value())));
            json!({
                "scenario": case.scenario, "strategy": case.strategy, "varied": varied,
                "runs": runs, "passed": passed, "measures": estimates,
            })
        }))
    }
}
