//! Reads statements from a terminal, with history and completion.

use std::path::PathBuf;

use rustyline::completion::Completer;
use rustyline::error::ReadlineError;
use rustyline::history::FileHistory;
use rustyline::validate::{ValidationContext, ValidationResult, Validator};
use rustyline::{CompletionType, Config, Context, Helper};

const KEYWORDS: &str = "SELECT DISTINCT FROM WHERE GROUP HAVING ORDER LIMIT QUALIFY WINDOW OVER PARTITION JOIN LEFT RIGHT FULL CROSS UNNEST UNION INTERSECT \
    EXCEPT WITH VALUES CREATE TABLE TABLES VIEW VIEWS TEMPORARY FUNCTION FUNCTIONS INSERT INTO DROP SHOW DESCRIBE EXPLAIN SET RESET WATERMARK PRIMARY ENFORCED \
    METADATA VIRTUAL INTERVAL DESCRIPTOR TUMBLE HOP CUMULATE SESSION MATCH_RECOGNIZE MEASURES PATTERN DEFINE BETWEEN EXISTS CASE WHEN THEN ELSE";

/// Statements with one of these may hold a password, so they never reach the history's file.
const SECRETS: [&str; 4] = ["password", "secret", "jaas", "token"];

pub(super) struct Editor {
    lines: rustyline::Editor<Words, FileHistory>,
    history: Option<PathBuf>,
}

impl Editor {
    pub(super) fn new() -> rustyline::Result<Self> {
        let mut lines = rustyline::Editor::with_config(
            Config::builder().completion_type(CompletionType::List).max_history_size(1000)?.build(),
        )?;
        let history = std::env::home_dir().map(|home| home.join(".flow_sql_history"));
        // There is none the first time, and a shell is of use without one.
        history.iter().for_each(|path| drop(lines.load_history(path)));
        Ok(Self { lines, history })
    }

    /// Whole statements, or none when the user leaves. `names` can be completed.
    pub(super) fn read(&mut self, names: Vec<String>) -> rustyline::Result<Option<String>> {
        self.lines.set_helper(Some(Words(names)));
        let text = match self.lines.readline("flow> ") {
            Err(ReadlineError::Eof) => return Ok(None),
            Err(ReadlineError::Interrupted) => String::new(),
            text => text?,
        };
        if !SECRETS.iter().any(|word| text.to_lowercase().contains(word))
            && self.lines.add_history_entry(&text)?
        {
            self.history.iter().for_each(|path| drop(self.lines.append_history(path)));
        }
        Ok(Some(text).filter(|text| !is_farewell(text)))
    }
}

fn is_farewell(text: &str) -> bool {
    ["quit", "exit"].iter().any(|word| text.trim().trim_end_matches(';').eq_ignore_ascii_case(word))
}

struct Words(Vec<String>);

impl Completer for Words {
    type Candidate = String;

    fn complete(
        &self,
        line: &str,
        cursor: usize,
        _: &Context<'_>,
    ) -> rustyline::Result<(usize, Vec<String>)> {
        let start =
            line[..cursor].trim_end_matches(|letter: char| letter.is_alphanumeric() || letter == '_').len();
        let typed = line[start..cursor].to_lowercase();
        let all = self.0.iter().map(String::as_str).chain(KEYWORDS.split_whitespace());
        let fitting: std::collections::BTreeSet<_> =
            all.filter(|word| !typed.is_empty() && word.to_lowercase().starts_with(&typed)).collect();
        Ok((start, fitting.into_iter().map(str::to_owned).collect()))
    }
}

impl Validator for Words {
    fn validate(&self, context: &mut ValidationContext<'_>) -> rustyline::Result<ValidationResult> {
        let is_whole = flow_sql::engine::is_complete(context.input()) || is_farewell(context.input());
        Ok(if is_whole { ValidationResult::Valid(None) } else { ValidationResult::Incomplete })
    }
}

impl rustyline::hint::Hinter for Words {
    type Hint = String;
}

impl rustyline::highlight::Highlighter for Words {}

impl Helper for Words {}
