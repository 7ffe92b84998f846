//! Cuts the text of a query into operators, fields and values.

use std::ops::Range;

use super::query::BadQuery;

/// Curly quotation marks count too, since phones and word processors put them in.
const QUOTES: [char; 4] = ['"', '“', '”', '„'];
const FIELDS: [(&str, Field); 7] = [
    ("from", Field::From),
    ("subject", Field::Subject),
    ("group", Field::Group),
    ("since", Field::Since),
    ("until", Field::Until),
    ("date", Field::Date),
    ("arrived", Field::Arrived),
];

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Field {
    From,
    Subject,
    Group,
    Since,
    Until,
    Date,
    Arrived,
}

impl Field {
    pub(super) fn name(self) -> &'static str {
        FIELDS.iter().find(|(_, field)| *field == self).map_or("", |(name, _)| name)
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Token<'a> {
    Open,
    Close,
    And,
    Or,
    Not,
    Bar,
    Minus,
    /// A field's name with its colon.
    Field(Field),
    Word(&'a str),
    /// What stands between quotation marks.
    Quoted(&'a str),
}

/// Gives each token with its range of bytes in the text.
pub(super) fn tokens(text: &str) -> Result<Vec<(Token<'_>, Range<usize>)>, BadQuery> {
    let mut tokens: Vec<(Token<'_>, Range<usize>)> = Vec::new();
    let mut open_brackets = 0;
    let mut rest = text.trim_start();
    while !rest.is_empty() {
        let follows_field = matches!(tokens.last(), Some((Token::Field(_), _)));
        let (token, length) = next_token(rest, follows_field, open_brackets > 0)?;
        match token {
            Token::Open => open_brackets += 1,
            Token::Close => open_brackets -= 1,
            _ => {}
        }
        let start = text.len() - rest.len();
        tokens.push((token, start..start + length));
        rest = rest[length..].trim_start();
    }
    Ok(tokens)
}

/// Gives the token at the start of `rest`, and its length.
fn next_token(rest: &str, follows_field: bool, is_in_brackets: bool) -> Result<(Token<'_>, usize), BadQuery> {
    if let Some(inside) = rest.strip_prefix(QUOTES) {
        let (value, after) = inside.split_once(QUOTES).ok_or(BadQuery::OpenQuote)?;
        return Ok((Token::Quoted(value), rest.len() - after.len()));
    }
    let is_minus = !follows_field && rest.strip_prefix('-').is_some_and(starts_a_condition);
    match rest.as_bytes()[0] {
        b'(' => return Ok((Token::Open, 1)),
        b')' if is_in_brackets => return Ok((Token::Close, 1)),
        b'|' => return Ok((Token::Bar, 1)),
        b'-' if is_minus => return Ok((Token::Minus, 1)),
        _ => {}
    }
    let word = bracketed_id(rest).unwrap_or_else(|| word_at(rest, is_in_brackets));
    if follows_field {
        return Ok((Token::Word(word), word.len()));
    }
    if let Some(field) = field_at(rest)? {
        return Ok((Token::Field(field), field.name().len() + 1));
    }
    for (name, operator) in [("AND", Token::And), ("OR", Token::Or), ("NOT", Token::Not)] {
        if word == name || word.strip_prefix(name).is_some_and(|after| after.starts_with('(')) {
            return Ok((operator, name.len()));
        }
    }
    Ok((Token::Word(word), word.len()))
}

fn starts_a_condition(text: &str) -> bool {
    text.starts_with(|c: char| !c.is_whitespace() && c != '-')
}

/// A Message-ID may have any sign in it, so it is taken whole.
fn bracketed_id(rest: &str) -> Option<&str> {
    let id = &rest[..=rest.strip_prefix('<')?.find('>')? + 1];
    (id.contains('@') && !id.contains(char::is_whitespace)).then_some(id)
}

/// Brackets that open and close within a word, as in `printf(3)`, are part of it.
fn word_at(rest: &str, is_in_brackets: bool) -> &str {
    let mut own_brackets = 0;
    for (at, c) in rest.char_indices() {
        match c {
            '(' => own_brackets += 1,
            ')' if own_brackets > 0 => own_brackets -= 1,
            ')' if is_in_brackets => return &rest[..at],
            _ if c.is_whitespace() || c == '|' || QUOTES.contains(&c) => return &rest[..at],
            _ => {}
        }
    }
    rest
}

fn field_at(rest: &str) -> Result<Option<Field>, BadQuery> {
    let is_name = |(name, _): &(&str, &str)| name.len() > 1 && name.bytes().all(|byte| byte.is_ascii_alphabetic());
    let Some((name, value)) = rest.split_once(':').filter(is_name) else { return Ok(None) };
    let has_value = value.starts_with(|c: char| !c.is_whitespace() && c != '|');
    match FIELDS.into_iter().find(|(known, _)| known.eq_ignore_ascii_case(name)) {
        Some((_, field)) if has_value => Ok(Some(field)),
        // Without a value, `arrived:` is an ordinary word of a sentence.
        Some((_, Field::Arrived)) => Ok(None),
        Some((known, _)) => Err(BadQuery::NoValue(known.into())),
        // `Re:`, `http://host` and `std::vector` are text.
        None if !has_value || value.starts_with(['/', ':']) => Ok(None),
        None => Err(BadQuery::UnknownField(name.into())),
    }
}
