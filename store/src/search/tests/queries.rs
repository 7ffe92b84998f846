//! Tests how the text of a query is read, and the snippets that it picks.

use super::*;

#[test]
fn a_bad_query_says_what_to_do() {
    for (query, advice) in [
        (" ?! ", "nothing to look for"),
        ("-a", "only leaves things out"),
        ("\"a b", "not closed"),
        ("a |", "each side"),
        ("a|-b", "-cat|dog"),
        ("from: ansa", "right after the colon"),
        ("author:ansa", "use from:"),
        ("since:1993-13", "such as 1993"),
        ("date:1995..1993", "wrong way round"),
        ("a AND", "write cat AND dog"),
        ("NOT a", "only leaves things out"),
        (&"(".repeat(40), "32 deep"),
        (&"a ".repeat(65), "64 words"),
    ] {
        let error = query.parse::<Query>().unwrap_err().to_string();
        assert!(error.contains(advice), "{query}: {error}");
    }
}

#[test]
fn a_query_falls_into_the_parts_that_must_all_hold() {
    let parts = Query::parts_of("-x a AND \"b c\" & from:d OR e NOT (f g)").unwrap();
    assert_eq!(parts, ["a", "\"b c\"", "from:d OR e", "-x", "NOT (f g)"]);
}

#[test]
fn a_snippet_prefers_the_authors_own_words() {
    let marked = |query: &str, body: &str| -> String {
        let pieces = query.parse::<Query>().unwrap().snippet(body);
        pieces
            .iter()
            .map(|piece| if piece.is_match { format!("[{}]", piece.text) } else { piece.text.clone() })
            .collect()
    };
    assert_eq!(marked("\"rye rises\"", "> Rye rises?\nYes, rye\n  rises. Rye."), "Yes, [rye rises]. Rye.");
    assert_eq!(marked("rye", "> Rye rises?\nYes."), "[Rye] rises?");
    assert_eq!(marked("ris*", "Rye rises."), "Rye [rises].");
    assert!(marked("rye", &format!("{}Rye.", "Other words.\n".repeat(20_000))).ends_with("[Rye]."));
    let long = marked("rye", &format!("{0}rye {0}", "wörd ".repeat(99)));
    assert!(
        long.starts_with("… wörd") && long.ends_with("wörd …") && long.contains("[rye]") && long.len() < 260,
        "{long}"
    );
}

proptest! {
    #![proptest_config(seeded(1000))]

    #[test]
    fn any_text_is_a_query_or_an_error(text in "(a|é|語|-|\\||\"| |from:|date:|group:|1993|\\.\\.|OR |AND |NOT |\\(|\\)|<|@|>|arrived:|7d|\\*){0,12}", body in "(a|é|語| |\n|>){0,300}") {
        if let Ok(query) = text.parse::<Query>() {
            prop_assert!(!query.wanted.is_empty() && query.wanted.iter().all(|choices| !choices.is_empty()));
            prop_assert!(!Query::parts_of(&text).unwrap().is_empty());
            prop_assert!(query.snippet(&body).iter().all(|piece| !piece.text.contains('\n')));
        }
    }
}
