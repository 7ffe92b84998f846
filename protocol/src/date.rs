//! Parses `Date` headers, in the many formats that forty years of news software have written.

use jiff::civil;

use crate::day::{Day, Time};

const MAX_DATE_BYTES: usize = 200;

const MONTHS: [&str; 12] = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"];
/// How the months start in other languages of Europe, where that is not as in English. Accented letters are left out.
#[rustfmt::skip]
const LOCAL_MONTHS: [&[&str]; 12] = [
    &["ene", "gen", "sty", "jn"], &["fev", "fv", "lut"], &["mr", "maar"], &["abr", "avr", "kwi"],
    &["mai", "maj", "mei", "mag"], &["juin", "giu", "cze"], &["juil", "lug", "lip"], &["ago", "aot", "aou", "sie"],
    &["set", "wrz", "szep"], &["okt", "ott", "out", "paz"], &["lis", "marras"], &["dez", "dic", "des", "dc", "gru"],
];
const MARCH: i8 = 3;

/// The names of time zones, by their offset in minutes east of UTC. A name that has several meanings is listed under
/// the commonest on Usenet, or is left out.
#[rustfmt::skip]
const ZONES: &[(i64, &[&str])] = &[
    (-600, &["hst"]), (-540, &["akst", "yst"]), (-480, &["pst", "akdt", "ydt"]), (-420, &["mst", "pdt"]),
    (-360, &["cst", "mdt"]), (-300, &["est", "cdt"]), (-240, &["ast", "edt"]), (-210, &["nst"]), (-180, &["adt"]),
    (-150, &["ndt"]), (0, &["gmt", "ut", "utc", "z", "wet"]), (60, &["bst", "cet", "met", "mez", "west"]),
    (120, &["cest", "mest", "mesz", "metdst", "eet", "sast"]), (180, &["eest", "idt", "msk"]), (240, &["msd"]),
    (480, &["awst", "hkt", "sgt"]), (540, &["jst", "kst"]), (570, &["acst"]), (600, &["aest"]), (630, &["acdt"]),
    (660, &["aedt"]), (720, &["nzst"]), (780, &["nzdt"]),
];

impl Time {
    /// Parses a `Date` header leniently. A zone that is absent, unknown or impossible is taken as UTC.
    ///
    /// The first second of 1970 gives `None`, because it is what software writes when it has no date.
    pub fn from_header(value: &[u8]) -> Option<Self> {
        let text = without_comments(value.get(..MAX_DATE_BYTES).unwrap_or(value));
        let mut parts = DateParts::default();
        let mut rest = text.as_str();
        while !rest.is_empty() {
            rest = parts.take_token(rest)?;
        }
        parts.time().filter(|time| time.0 != 0 && time.day() != Day::UNDATED)
    }
}

/// Returns a header's value in lower case, with spaces in place of comments in parentheses and of non-ASCII bytes.
/// An accented letter within a word leaves no space.
fn without_comments(value: &[u8]) -> String {
    if let Ok(text) = str::from_utf8(value)
        && text.is_ascii()
        && memchr::memchr2(b'(', b')', value).is_none()
    {
        return text.to_ascii_lowercase();
    }
    let mut text = String::with_capacity(value.len());
    let mut depth = 0u32;
    for &byte in value {
        match byte {
            b'(' => depth += 1,
            b')' => depth = depth.saturating_sub(1),
            _ => {}
        }
        let is_in_word = text.ends_with(|c: char| c.is_ascii_lowercase()) && !b"\xc2\xa0".contains(&byte);
        if !byte.is_ascii() && is_in_word {
            continue;
        }
        let is_kept = depth == 0 && byte != b')' && byte.is_ascii();
        text.push(if is_kept { char::from(byte.to_ascii_lowercase()) } else { ' ' });
    }
    text
}

/// The parts of a date that have been found so far. Date formats differ in order and punctuation, but nearly all have
/// the same parts.
#[derive(Default)]
struct DateParts<'a> {
    /// The numbers that may be the day, month or year, in the order written.
    numbers: Vec<&'a str>,
    month: Option<i8>,
    /// The hour, minute and second.
    clock: Option<[i8; 3]>,
    named_zone_minutes: i64,
    numeric_zone_minutes: Option<i64>,
}

impl<'a> DateParts<'a> {
    /// Records the token at the start of `text`, and returns the text after it. Returns `None` if the token is a
    /// malformed time of day.
    fn take_token(&mut self, text: &'a str) -> Option<&'a str> {
        let is_digit_or_colon = |c: char| c.is_ascii_digit() || c == ':';
        let date_is_whole = self.numbers.len() + usize::from(self.month.is_some()) >= 3;
        let (token, rest) = match text.as_bytes() {
            [b'a'..=b'z', ..] => split_token(text, |c| c.is_ascii_lowercase()),
            [b'0'..=b'9', ..] => split_token(text, is_digit_or_colon),
            // A sign starts a zone only after the date or the time. Earlier, a dash is punctuation, as in 28-Oct-86.
            [b'+' | b'-', b'0'..=b'9', ..] if self.clock.is_some() || date_is_whole => {
                split_token(text, is_digit_or_colon)
            }
            _ => return Some(&text[1..]),
        };
        match token.as_bytes()[0] {
            b'a'..=b'z' => self.take_word(token),
            b'+' | b'-' => self.numeric_zone_minutes = self.numeric_zone_minutes.or(offset_minutes(token)),
            _ if token.contains(':') && self.clock.is_none() => self.clock = Some(parse_clock(token)?),
            _ => self.numbers.push(token),
        }
        Some(rest)
    }

    fn take_word(&mut self, word: &str) {
        match (word, &mut self.clock) {
            ("pm", Some([hour @ 1..=11, ..])) => *hour += 12,
            ("am", Some([hour @ 12, ..])) => *hour = 0,
            ("dst", _) => self.named_zone_minutes += 60,
            // Nearly every date has a weekday, so it is spared the search through all months and zones.
            ("mon" | "tue" | "wed" | "thu" | "fri" | "sat" | "sun", _) => {}
            _ => {
                if let Some(month) = month_named(word) {
                    // In French, Spanish and Italian, "mar" is also Tuesday.
                    let was_weekday = self.month == Some(MARCH) && self.clock.is_none() && self.numbers.len() < 2;
                    if self.month.is_none() || was_weekday {
                        self.month = Some(month);
                    }
                } else if let Some((minutes, _)) = ZONES.iter().find(|(_, names)| names.contains(&word)) {
                    self.named_zone_minutes = *minutes;
                }
            }
        }
    }

    fn time(&self) -> Option<Time> {
        let number = |digits: &str| digits.parse::<i8>().ok();
        let (year, month, day) = match (self.month, self.numbers.as_slice()) {
            (Some(month), [year, day, ..]) if year.len() == 4 => (year, month, number(day)?),
            (Some(month), [day, year, ..]) => (year, month, number(day)?),
            (None, [year, month, day, ..]) if year.len() == 4 => (year, number(month)?, number(day)?),
            // 01/02/1999 could be either of two days, so only an unambiguous order is taken.
            (None, [a, b, year, ..]) => match (number(a)?, number(b)?) {
                (month, day) if day > 12 || day == month => (year, month, day),
                (day, month) if day > 12 => (year, month, day),
                _ => return None,
            },
            _ => return None,
        };
        // Years of two or three digits are read as RFC 5322 section 4.3 says. Programs that counted years from 1900
        // wrote 2000 as 0100 or as 19100.
        let year = match (year.len(), year.parse::<i16>().ok()?) {
            (..=2, year @ ..50) => year + 2000,
            (..=3, year) => year + 1900,
            (4, year @ 70..200) => year + 1900,
            (5, year @ 19_100..19_200) => year - 19_000 + 1900,
            (_, year) => year,
        };
        let [hour, minute, second] = self.clock.unwrap_or_default();
        let local = civil::DateTime::new(year, month, day, hour, minute, second.min(59), 0).ok()?;
        let zone_minutes = self.numeric_zone_minutes.unwrap_or(self.named_zone_minutes);
        Some(Time::from_utc(local)?.plus(-60 * zone_minutes))
    }
}

fn month_named(word: &str) -> Option<i8> {
    let is_local = |starts: &&[&str]| starts.iter().any(|start| word.starts_with(start));
    let index = MONTHS
        .iter()
        .position(|&month| word == month)
        .or_else(|| LOCAL_MONTHS.iter().position(is_local))
        .or_else(|| MONTHS.iter().position(|month| word.starts_with(month)));
    Some(index? as i8 + 1)
}

/// Splits ASCII text after its first character and all the following ones that `continues` accepts.
fn split_token(text: &str, continues: impl Fn(char) -> bool) -> (&str, &str) {
    let end = text.bytes().skip(1).position(|byte| !continues(byte.into())).map_or(text.len(), |length| 1 + length);
    text.split_at(end)
}

/// Parses `hh:mm` or `hh:mm:ss` into the hour, minute and second.
fn parse_clock(token: &str) -> Option<[i8; 3]> {
    let mut fields = token.trim_end_matches(':').split(':');
    let hour = fields.next()?.parse().ok()?;
    let minute = fields.next()?.parse().ok()?;
    let second = fields.next().unwrap_or("0").parse().ok()?;
    Some([hour, minute, second])
}

/// Parses a numeric time zone, such as `+0130`, `-5` or `+01:30`, into minutes east of UTC.
fn offset_minutes(token: &str) -> Option<i64> {
    let digits = token[1..].replace(':', "");
    let number: i64 = digits.parse().ok()?;
    let (hours, minutes) = if digits.len() <= 2 { (number, 0) } else { (number / 100, number % 100) };
    let sign = if token.starts_with('-') { -1 } else { 1 };
    if hours <= 14 && minutes < 60 { Some(sign * (hours * 60 + minutes)) } else { None }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn dates_from_the_field() {
        for (header, utc) in [
            ("14 Jul 92 08:15:00 MESZ", "1992-07-14 06:15:00"),
            ("Tue, 28-Oct-86 07:07:21 EST", "1986-10-28 12:07:21"),
            ("Sat May 15 00:51:24 1982", "1982-05-15 00:51:24"),
            ("Wed Apr 21 23:08:28 EDT 1993", "1993-04-22 03:08:28"),
            ("Mon Jan  1 00:30:00 +0100 2001", "2000-12-31 23:30:00"),
            ("2000/06/16", "2000-06-16 00:00:00"),
            ("2000-06-16T10:00:00.250-02:00", "2000-06-16 12:00:00"),
            ("6 September 1982 03:39-EDT", "1982-09-06 07:39:00"),
            ("2 May 93 12:14:17 GMT+12", "1993-05-02 00:14:17"),
            ("3 Feb 104 10:00:00 GMT", "2004-02-03 10:00:00"),
            ("3 Feb 04 10:00 JST", "2004-02-03 01:00:00"),
            ("1 Jul 1994 12:00:00 MET DST", "1994-07-01 10:00:00"),
            ("Fri, 23 Apr 93 17:54:49 EDT(-0400)", "1993-04-23 21:54:49"),
            ("Monday, March 3, 1997 1:05 PM", "1997-03-03 13:05:00"),
            ("31 Dec 1998 23:59:60 +0000", "1998-12-31 23:59:59"),
            ("6/16/99 10:00", "1999-06-16 10:00:00"),
            ("5 Jan 1995 10:00:00", "1995-01-05 10:00:00"),
            ("jue ago 30 13:55:12 2007", "2007-08-30 13:55:12"),
            ("mar, 28 déc. 1999 10:00:00 +0100", "1999-12-28 09:00:00"),
            ("Mi, 14 Okt 1998 10:00:00 +0200", "1998-10-14 08:00:00"),
            ("Di, 3 Mär 1998 10:00:00", "1998-03-03 10:00:00"),
            ("Mon, 3 Jan 19100 10:00:00 GMT", "2000-01-03 10:00:00"),
            ("Tue, 04 Jun 0102 05:58:14 +1000", "2002-06-03 19:58:14"),
            ("5 Jan 1995 10:00:00 XYZ", "1995-01-05 10:00:00"),
            ("5 Jan 1995 10:00:00 +3000", "1995-01-05 10:00:00"),
        ] {
            let time = Time::from_header(header.as_bytes()).map(|time| time.to_string());
            assert_eq!(time, Some(format!("{utc} UTC")), "{header}");
        }
    }

    #[test]
    fn no_zone_is_taken_for_a_month() {
        for name in ZONES.iter().flat_map(|(_, names)| *names) {
            assert_eq!(month_named(name), None, "{name}");
        }
    }

    #[test]
    fn what_is_no_date_gives_none() {
        for header in [
            "",
            "yesterday",
            "31 Feb 1995 10:00",
            "01/02/1999",
            "1 Jan 9999",
            "30 Dec 9999 21:00 -0500",
            "1 Jan 1970 00:00:00 +0000",
        ] {
            assert_eq!(Time::from_header(header.as_bytes()), None, "{header}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded(500))]

        #[test]
        fn what_is_written_is_read(seconds in 1..7_000_000_000i64) {
            prop_assert_eq!(Time::from_header(Time(seconds).to_header().as_bytes()), Some(Time(seconds)));
        }

        #[test]
        fn a_date_that_is_read_has_a_day(text in "([0-9]{1,22}|[-+:/(), é]|jan|pm|est|dst){0,14}") {
            if let Some(time) = Time::from_header(text.as_bytes()) {
                prop_assert!(time.day().start().is_some_and(|start| (0..Time::DAY_S).contains(&(time.0 - start.0))));
            }
        }
    }
}
