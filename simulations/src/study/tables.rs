//! Writes trials as CSV: a row for each run, or a row for each node of each run.

use std::io::{self, Write};

use serde_json::{Value, json};

use super::{
    measures::{MEASURES, field},
    trials::{Case, Trial},
};

const NODE_FIELDS: [&str; 8] =
    ["node", "dead", "held", "missing", "unreachable", "median_delay_ms", "bytes_sent", "bytes_received"];

/// What a row of a [`Table`] is about.
#[derive(Clone, Copy)]
pub enum Rows {
    /// There is a row for each run.
    Runs,
    /// There is a row for each node of each run.
    Nodes,
}

/// A CSV file that grows as trials end.
pub struct Table<W: Write> {
    writer: csv::Writer<W>,
    rows: Rows,
    fields: Vec<&'static str>,
}

impl<W: Write> Table<W> {
    /// Writes the header. All cases must vary the same keys as this one.
    pub fn new(output: W, rows: Rows, case: &Case) -> io::Result<Self> {
        let mut fields = match rows {
            Rows::Runs => {
                let figures = MEASURES.iter().map(|measure| measure.name);
                ["passed", "converged"].into_iter().chain(figures).chain(["trace_hash", "failure"]).collect()
            }
            Rows::Nodes => NODE_FIELDS.to_vec(),
        };
        let varied: Vec<_> = case.settings.iter().map(|setting| setting.key()).collect();
        // A key such as `nodes` is a figure too, and two columns must not have one name.
        fields.retain(|name| !varied.contains(name));
        let mut writer = csv::Writer::from_writer(output);
        writer.write_record([&["scenario", "strategy", "seed"], &varied[..], &fields].concat())?;
        writer.flush()?;
        Ok(Self { writer, rows, fields })
    }

    /// Writes a trial's rows at once, so that an interrupted sweep keeps them.
    pub fn add(&mut self, case: &Case, trial: &Trial) -> io::Result<()> {
        let mut run = trial.result.as_ref().map_or_else(|_| json!({}), |outcome| json!(outcome));
        run["passed"] = trial.failure().is_none().into();
        run["failure"] = trial.failure().into();
        let subjects = match self.rows {
            Rows::Runs => std::slice::from_ref(&run),
            Rows::Nodes => run["per_node"].as_array().map_or(&[][..], Vec::as_slice),
        };
        for subject in subjects {
            let mut row = vec![case.scenario.clone(), case.strategy.name().into(), trial.seed.to_string()];
            row.extend(case.settings.iter().map(|setting| setting.shown_value()));
            row.extend(self.fields.iter().map(|name| cell(field(subject, name))));
            self.writer.write_record(row)?;
        }
        self.writer.flush()
    }
}

fn cell(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}
