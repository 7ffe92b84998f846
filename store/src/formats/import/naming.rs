//! Names the source of an imported article: the input that the operator gave, and the path within that.
//!
//! The path to the input is left out, since it says more of the operator's disk than of the article.

use std::path::Path;

use compeer_protocol::{Route, Source};

#[derive(Default)]
pub(super) struct Naming {
    /// The name that the operator has given to all inputs.
    pub(super) chosen: Option<String>,
    /// The path of the input that is being read.
    input: String,
    /// What stands for that path in the names of sources.
    label: String,
}

impl Naming {
    pub(super) fn begin_path(&mut self, path: &Path) {
        // A path such as `.` has a name only once it is resolved.
        let resolved = path.canonicalize().unwrap_or_default();
        let own = path.file_name().or(resolved.file_name()).unwrap_or_default().to_string_lossy();
        self.input = path.to_string_lossy().into();
        self.label = match &self.chosen {
            Some(chosen) if path.is_dir() => chosen.clone(),
            Some(chosen) => format!("{chosen}/{own}"),
            None => own.into(),
        };
    }

    pub(super) fn begin_stream(&mut self, name: &str) {
        self.input = name.into();
        self.label = self.chosen.clone().unwrap_or_else(|| name.into());
    }

    pub(super) fn source_of_input(&self) -> Source {
        Source::new(Route::Import, &self.label)
    }

    /// `file` starts with the path of the input.
    pub(super) fn source_of(&self, file: &str) -> Source {
        let within = file.strip_prefix(&self.input).unwrap_or_default().split('/');
        let steps: Vec<_> = [&*self.label].into_iter().chain(within.filter(|step| !["", "."].contains(step))).collect();
        Source::new(Route::Import, &steps.join("/"))
    }
}
