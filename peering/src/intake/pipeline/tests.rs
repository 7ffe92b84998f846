//! Tests turns that are large enough to be stored in several parts.

use compeer_protocol::{Article, Edition, Route, Scope, Source, Time, keeping::disk_cost};
use compeer_store::{Origin, Store};

use super::*;
use crate::base::settings::in_force::Settings;

const BATCH_ARTICLES: usize = 800;

/// Many of the authors answer only in a later batch than that of their first post, which then has to move.
fn arrival(number: usize) -> Arrival {
    let author = number * number % 997;
    let date = Time(915_148_800 + number as i64 * 3600).to_header();
    let parent = if number.is_multiple_of(3) { number } else { number / 2 };
    let text = format!(
        "From: <a{author}@made-up.example>\nNewsgroups: a.b\nSubject: Hello\nDate: {date}\n\
         Message-ID: <{number}@made-up.example>\nReferences: <{parent}@made-up.example>\n\nWords {number}.\n"
    );
    let origin = Origin { source: Source::new(Route::Import, "test"), live: false, grade: Grade::Mixed };
    Arrival::new(Article::parse(text.into_bytes()).unwrap(), origin, Arc::new(Scope::of(Edition::Raw)))
}

fn batch(place: usize) -> Vec<Arrival> {
    (place * BATCH_ARTICLES..(place + 1) * BATCH_ARTICLES).map(arrival).collect()
}

fn pipeline() -> Pipeline {
    let settings = Arc::new(LiveSettings::new(Settings::made_up()));
    let editor = Editor::open(Store::in_memory(&Arc::default(), Time(0)).unwrap(), settings.clone()).unwrap();
    Pipeline::new(Arc::new(editor), settings, Arc::default(), Tasks::default())
}

fn in_one_turn(pipeline: &Pipeline, batches: Vec<Vec<Arrival>>) -> Vec<Answer> {
    let mut receivers = Vec::new();
    for arrivals in batches {
        let (answer, receiver) = oneshot::channel();
        let findings = pipeline.read(&arrivals);
        pipeline.queue.lock().waiters.push_back(Waiter { batch: arrivals.into(), findings, is_blocked: true, answer });
        receivers.push(receiver);
    }
    pipeline.answer_some(&mut pipeline.editor.take_turn());
    pipeline.editor.end_reprieves(None).unwrap();
    receivers.into_iter().map(|mut receiver| receiver.try_recv().unwrap()).collect()
}

fn editions(pipeline: &Pipeline) -> Vec<Option<Edition>> {
    let view = pipeline.editor.store().view(Scope::of(Edition::Raw));
    let edition_of = |number| view.find(arrival(number).article().key().short()).unwrap().map(|found| found.edition);
    (0..3 * BATCH_ARTICLES).map(edition_of).collect()
}

fn editions_after_one_batch_of(arrivals: Vec<Arrival>) -> Vec<Option<Edition>> {
    let whole = pipeline();
    in_one_turn(&whole, vec![arrivals]).remove(0).unwrap();
    editions(&whole)
}

#[test]
fn parts_end_in_the_editions_that_one_batch_would_give() {
    let pipeline = pipeline();
    let answers = in_one_turn(&pipeline, vec![batch(0), batch(1), batch(0), batch(2)]);
    let expected = [Outcome::Stored, Outcome::Stored, Outcome::Duplicate, Outcome::Stored];
    for (answer, outcome) in answers.into_iter().zip(expected) {
        assert_eq!(answer.unwrap(), [outcome; BATCH_ARTICLES]);
    }
    let editions = editions(&pipeline);
    assert!(editions.contains(&Some(Edition::Cur)) && editions.contains(&Some(Edition::Pur)));
    assert_eq!(editions, editions_after_one_batch_of((0..3).flat_map(batch).collect()));
}

#[test]
fn when_a_part_fails_only_the_batches_before_it_are_stored_and_acknowledged() {
    let pipeline = pipeline();
    let text_bytes: usize = batch(0).iter().map(|arrival| arrival.article().bytes().len()).sum();
    pipeline.editor.store().limit_size(Some(disk_cost(BATCH_ARTICLES as u64, text_bytes as u64) * 7 / 4));
    let answers = in_one_turn(&pipeline, (0..3).map(batch).collect());
    assert_eq!(Vec::from_iter(answers.iter().map(Result::is_ok)), [true, false, false]);

    pipeline.editor.see_to_backlog().unwrap();
    assert_eq!(editions(&pipeline), editions_after_one_batch_of(batch(0)));

    pipeline.editor.store().limit_size(None);
    for answer in in_one_turn(&pipeline, (1..3).map(batch).collect()) {
        assert_eq!(answer.unwrap(), [Outcome::Stored; BATCH_ARTICLES]);
    }
    assert_eq!(editions(&pipeline), editions_after_one_batch_of((0..3).flat_map(batch).collect()));
}
