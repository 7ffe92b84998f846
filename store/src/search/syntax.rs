//! Reads a query from text.
//!
//! From the loosest to the tightest, the ways to join conditions are: a space, `OR`, `AND`, and `NOT`. So `a b OR c`
//! needs `a`, and `a AND b OR c` does not.

use std::{
    ops::Range,
    str::FromStr,
    time::{SystemTime, UNIX_EPOCH},
};

use compeer_protocol::{Time, keeping::SearchTerms};

use super::{
    query::{BadQuery, Condition, MAX_BYTES, MAX_DEPTH, MAX_WORDS, Query},
    tokens::{Field, Token, tokens},
    values::condition,
};
use crate::index::search::words::words_of;

/// The parser gives an empty query for mere punctuation.
type Parsed = Result<Query, BadQuery>;

impl FromStr for Query {
    type Err = BadQuery;

    fn from_str(text: &str) -> Parsed {
        Self::parse_at(text, system_time())
    }
}

fn system_time() -> Time {
    Time(SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs() as i64)
}

impl Query {
    /// Makes the query that the terms of a search stand for.
    pub fn of_terms(terms: &SearchTerms) -> Parsed {
        let mut query = if terms.query.is_empty() { Self::default() } else { terms.query.parse()? };
        if let Some(group) = &terms.group {
            query = query.in_group(group.clone());
        }
        if let Some(author) = terms.author {
            query = query.by(author);
        }
        Ok(query.during(terms.period))
    }

    /// Cuts the text of a query into the parts that an article must all meet. Those that only leave out come last.
    pub fn parts_of(text: &str) -> Result<Vec<&str>, BadQuery> {
        let mut parts = Parser::new(text, system_time())?.parts(None)?;
        parts.sort_by_key(|(part, _)| part.wanted.is_empty());
        Ok(parts.into_iter().map(|(_, range)| &text[range]).collect())
    }

    pub(super) fn parse_at(text: &str, now: Time) -> Parsed {
        let query = Parser::new(text, now)?.side_by_side(None)?;
        match (query.wanted.is_empty(), query.unwanted.is_empty()) {
            (true, true) => Err(BadQuery::Empty),
            (true, false) => Err(BadQuery::OnlyUnwanted),
            (false, _) => Ok(query),
        }
    }

    fn is_empty(&self) -> bool {
        self.wanted.is_empty() && self.unwanted.is_empty()
    }

    fn joined(mut self, other: Self) -> Self {
        self.wanted.extend(other.wanted);
        self.unwanted.extend(other.unwanted);
        self
    }

    /// Conditions of which an article meets at least one exactly if it meets the query.
    fn into_choices(mut self) -> Vec<Condition> {
        if self.unwanted.is_empty() && self.wanted.len() <= 1 {
            self.wanted.pop().unwrap_or_default()
        } else {
            vec![Condition::Nested(self)]
        }
    }

    fn any_of(mut choices: Vec<Self>) -> Self {
        choices.retain(|choice| !choice.is_empty());
        if choices.len() <= 1 {
            return choices.pop().unwrap_or_default();
        }
        Self { wanted: vec![choices.into_iter().flat_map(Self::into_choices).collect()], unwanted: Vec::new() }
    }

    fn negated(self) -> Self {
        if self.wanted.is_empty() && !self.unwanted.is_empty() {
            return Self { wanted: vec![self.unwanted], unwanted: Vec::new() };
        }
        Self { wanted: Vec::new(), unwanted: self.into_choices() }
    }
}

/// In each method, `field` is the field that holds for values which name none, as within `from:(a b)`.
struct Parser<'a> {
    tokens: Vec<(Token<'a>, Range<usize>)>,
    position: usize,
    depth: usize,
    now: Time,
    /// The field of the value that was read last. It also holds for the next choice, as in `from:a OR b`.
    last_field: Option<Field>,
}

impl<'a> Parser<'a> {
    fn new(text: &'a str, now: Time) -> Result<Self, BadQuery> {
        if text.len() > MAX_BYTES || words_of(text).len() > MAX_WORDS {
            return Err(BadQuery::TooLong);
        }
        Ok(Self { tokens: tokens(text)?, position: 0, depth: 0, now, last_field: None })
    }

    fn peek(&self) -> Option<Token<'a>> {
        self.tokens.get(self.position).map(|&(token, _)| token)
    }

    /// Moves past an operator, and checks that something follows it.
    fn skip_operator(&mut self, operator: Token<'_>) -> Result<(), BadQuery> {
        self.position += 1;
        match (operator, self.peek()) {
            (Token::Bar, Some(Token::Minus)) => Err(BadQuery::UnwantedChoice),
            (_, None | Some(Token::Close | Token::And | Token::Or | Token::Bar)) => Err(lone(operator)),
            _ => Ok(()),
        }
    }

    fn side_by_side(&mut self, field: Option<Field>) -> Parsed {
        Ok(self.parts(field)?.into_iter().fold(Query::default(), |all, (part, _)| all.joined(part)))
    }

    /// Reads up to a closing bracket or the end, and gives each part with its place in the text.
    fn parts(&mut self, field: Option<Field>) -> Result<Vec<(Query, Range<usize>)>, BadQuery> {
        let mut parts = Vec::new();
        while !matches!(self.peek(), None | Some(Token::Close)) {
            let first = self.position;
            let choices = self.choices(field, Self::factors)?;
            let last = self.position - 1;
            if let [factors] = &choices[..] {
                // Without an `OR`, each side of an `AND` is a part of its own.
                parts.extend(factors.iter().cloned());
            } else {
                let joined = |factors: Vec<(Query, _)>| {
                    factors.into_iter().fold(Query::default(), |all, (one, _)| all.joined(one))
                };
                parts.push((Query::any_of(choices.into_iter().map(joined).collect()), self.text_range(first, last)));
            }
        }
        parts.retain(|(part, _)| !part.is_empty());
        Ok(parts)
    }

    fn text_range(&self, first: usize, last: usize) -> Range<usize> {
        self.tokens[first].1.start..self.tokens[last].1.end
    }

    /// Reads choices that `OR` joins. `read` is given the field for any value, and then that for the first value.
    fn choices<T>(
        &mut self,
        field: Option<Field>,
        read: impl Fn(&mut Self, Option<Field>, Option<Field>) -> Result<T, BadQuery>,
    ) -> Result<Vec<T>, BadQuery> {
        let mut choices = vec![read(self, field, field)?];
        while self.peek() == Some(Token::Or) {
            self.skip_operator(Token::Or)?;
            choices.push(read(self, field, self.carried_field().or(field))?);
        }
        Ok(choices)
    }

    fn carried_field(&self) -> Option<Field> {
        self.last_field.filter(|_| matches!(self.peek(), Some(Token::Word(_) | Token::Quoted(_))))
    }

    /// Reads conditions that `AND` joins, each with its place in the text.
    fn factors(
        &mut self,
        field: Option<Field>,
        first_field: Option<Field>,
    ) -> Result<Vec<(Query, Range<usize>)>, BadQuery> {
        let mut factors = Vec::new();
        loop {
            let first = self.position;
            let factor = self.factor(field, if factors.is_empty() { first_field } else { field })?;
            factors.push((factor, self.text_range(first, self.position - 1)));
            if self.peek() != Some(Token::And) {
                return Ok(factors);
            }
            self.skip_operator(Token::And)?;
        }
    }

    /// Reads one condition, with any `NOT` or `-` before it and any choices that `|` joins to it.
    fn factor(&mut self, field: Option<Field>, first_field: Option<Field>) -> Parsed {
        match self.peek() {
            Some(Token::Not) => {
                self.skip_operator(Token::Not)?;
                Ok(self.deeper(|parser| parser.factor(field, field))?.negated())
            }
            // A minus holds for all the choices after it.
            Some(Token::Minus) => {
                self.position += 1;
                Ok(Query::any_of(self.deeper(|parser| parser.choices(field, Self::factor))?).negated())
            }
            _ => {
                let mut choices = vec![self.value(first_field)?];
                while self.peek() == Some(Token::Bar) {
                    self.skip_operator(Token::Bar)?;
                    choices.push(self.value(self.carried_field().or(field))?);
                }
                Ok(Query::any_of(choices))
            }
        }
    }

    /// Reads a word, a phrase or a query in brackets, with its field.
    fn value(&mut self, field: Option<Field>) -> Parsed {
        let token = self.peek();
        let (text, is_quoted) = match token {
            Some(Token::Field(named)) => {
                self.position += 1;
                if matches!(self.peek(), None | Some(Token::Close)) {
                    return Err(BadQuery::NoValue(named.name().into()));
                }
                return self.value(Some(named));
            }
            Some(Token::Open) => return self.bracketed(field),
            Some(Token::Word(text)) => (text, false),
            Some(Token::Quoted(text)) => (text, true),
            // A smiley such as `(-)` ends here.
            None | Some(Token::Close) => return Ok(Query::default()),
            Some(operator) => return Err(lone(operator)),
        };
        self.position += 1;
        self.last_field = field;
        let condition = condition(field, text, is_quoted, self.now)?;
        Ok(condition.into_iter().fold(Query::default(), Query::and))
    }

    /// A bracket that is never closed is no mistake, since people search for pieces of programs.
    fn bracketed(&mut self, field: Option<Field>) -> Parsed {
        self.position += 1;
        let inner = self.deeper(|parser| parser.side_by_side(field))?;
        if self.peek() == Some(Token::Close) {
            self.position += 1;
        }
        self.last_field = None;
        Ok(inner)
    }

    fn deeper<T>(&mut self, read: impl FnOnce(&mut Self) -> Result<T, BadQuery>) -> Result<T, BadQuery> {
        if self.depth == MAX_DEPTH {
            return Err(BadQuery::TooDeep);
        }
        self.depth += 1;
        let result = read(self);
        self.depth -= 1;
        result
    }
}

fn lone(operator: Token<'_>) -> BadQuery {
    match operator {
        Token::And => BadQuery::LoneOperator("AND"),
        Token::Or => BadQuery::LoneOperator("OR"),
        Token::Not => BadQuery::LoneOperator("NOT"),
        _ => BadQuery::LoneBar,
    }
}
